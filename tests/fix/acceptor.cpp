// A venue on QuickFIX, with its dictionary checks on. It binds every interface, so it refuses to run unless there is
// nothing but loopback. It prints every message and event, and takes commands on its standard input:
//   send 35=W|55=X|...   sends a message, with its groups as the dictionary has them
//   lose 35=W|55=X|...   numbers and stores it, but sends nothing
//   skip N               passes over N numbers, for which it has no message
//   expect N             changes the next number that it expects by N
//   drop                 closes the connection
//   logout TEXT
#include <algorithm>
#include <iostream>
#include <mutex>
#include <net/if.h>
#include <quickfix/Application.h>
#include <quickfix/MessageStore.h>
#include <quickfix/Session.h>
#include <quickfix/SessionSettings.h>
#include <quickfix/SocketAcceptor.h>

using namespace FIX;

void say(const std::string& kind, std::string text) {
  static std::mutex lock;
  std::lock_guard<std::mutex> guard(lock);
  std::replace(text.begin(), text.end(), '\x01', '|');
  std::cout << kind << ' ' << text << std::endl;
}

struct Printer : NullLog, LogFactory {
  void onIncoming(const std::string& text) override { say("in", text); }
  void onOutgoing(const std::string& text) override { say("out", text); }
  void onEvent(const std::string& text) override { say("event", text); }
  Log* create() override { return this; }
  Log* create(const SessionID&) override { return this; }
  void destroy(Log*) override {}
};

// Lets `lose` put a message in the session's store.
struct Stores : MemoryStoreFactory {
  MessageStore* store = nullptr;
  MessageStore* create(const SessionID& id) override { return store = MemoryStoreFactory::create(id); }
};

struct Venue : NullApplication {
  void onLogon(const SessionID&) override { say("logon", ""); }
  void onLogout(const SessionID&) override { say("logout", ""); }

  void fromAdmin(const Message& message, const SessionID&)
      throw(FieldNotFound, IncorrectDataFormat, IncorrectTagValue, RejectLogon) override {
    if (message.getHeader().getField(35) == "A" && message.isSetField(554) && message.getField(554) != "s3cret")
      throw RejectLogon("wrong password");
  }

  // Only what has passed the session's and the dictionary's checks comes here.
  void fromApp(const Message& message, const SessionID&)
      throw(FieldNotFound, IncorrectDataFormat, IncorrectTagValue, UnsupportedMessageType) override {
    if (message.toString().find("\x01" "55=UNSUPPORTED\x01") != std::string::npos) throw UnsupportedMessageType();
    if (message.toString().find("\x01" "55=ODD\x01") != std::string::npos) throw IncorrectTagValue(55);
    say("app", message.toString());
  }
};

int main(int, char** arguments) {
  for (auto* each = if_nameindex(); each->if_index; ++each)
    if (std::string(each->if_name) != "lo") {
      std::cerr << "this runs only in a network namespace with nothing but loopback\n";
      return 2;
    }
  SessionSettings settings(arguments[1]);
  SessionID id = *settings.getSessions().begin();
  DataDictionary dictionary(settings.get(id).getString("DataDictionary"));
  Venue venue;
  Stores stores;
  Printer printer;
  SocketAcceptor acceptor(venue, stores, settings, printer);
  Session* session = Session::lookupSession(id);
  acceptor.start();
  say("ready", "");
  for (std::string command, rest; std::cin >> command && std::getline(std::cin, rest); say("done", command)) {
    rest.erase(0, 1);
    if (command == "send" || command == "lose") {
      std::replace(rest.begin(), rest.end(), '|', '\x01');
      Message message("8=FIX.4.4\x01" "9=0\x01" + rest + "\x01" "10=000\x01", dictionary, false);
      if (command == "send") {
        session->send(message);
        continue;
      }
      int number = session->getExpectedSenderNum();
      message.setSessionID(id);
      message.getHeader().setField(MsgSeqNum(number));
      message.getHeader().setField(SendingTime());
      stores.store->set(number, message.toString());
      session->setNextSenderMsgSeqNum(number + 1);
    } else if (command == "skip") {
      session->setNextSenderMsgSeqNum(session->getExpectedSenderNum() + std::stoi(rest));
    } else if (command == "expect") {
      session->setNextTargetMsgSeqNum(session->getExpectedTargetNum() + std::stoi(rest));
    } else if (command == "drop") {
      session->disconnect();
    } else if (command == "logout") {
      session->logout(rest);
    }
  }
  std::_Exit(0);
}
