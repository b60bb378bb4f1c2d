// The login form, and logging out.

import { byId, notify, setState, setText } from "./dom.js";
import { logIn, logOut, user } from "./gateway.js";

/** Resolves once the user has logged in. */
export function askForLogin() {
  const form = byId("login");
  setState(byId("connection"), "quiet", "Not logged in");
  form.hidden = false;
  form.elements.user.focus();
  return new Promise((resolve) => {
    form.onsubmit = async (event) => {
      event.preventDefault();
      const [name, password] = [form.elements.user.value, form.elements.password.value];
      try {
        await logIn(name ? { name, password } : { token: password });
        form.reset();
        form.hidden = true;
        resolve();
      } catch ({ message }) {
        setText(byId("login-error"), message);
        form.elements.password.select();
      }
    };
  });
}

export function offerLogout() {
  const button = byId("log-out");
  button.hidden = !user.needs_login;
  setText(button, `Log out ${user.name}`);
  button.onclick = () => logOut().then(() => location.reload(), ({ message }) => notify(message, "bad"));
}
