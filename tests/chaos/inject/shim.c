/* Preloaded into one node's processes. It shifts their clock, and stands between them and the folder CHAOS_DISK, where
 * it refuses room, fails syncs and keeps in CHAOS_SHADOW what a power cut would leave:
 *
 *   control      the struct below, which disk.py maps too
 *   INODE.link   a hard link, so that the file outlives its name and its number is not used again
 *   INODE.data   the file's bytes as they were last synced
 *   INODE.names  a folder's entries as they were last synced
 */
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#define REAL(name) ({ static void *found; (typeof(&name))(found ? found : (found = dlsym(RTLD_NEXT, #name))); })
#define SLOTS 65536

enum trap { NONE, KILL, POWER_OFF, FAIL_SYNC, FAIL_SYNC_AND_EVICT, LOSE_REPLY };
/* The bytes from `low` to `high` have been written since the last sync. */
struct file { int64_t inode, low, high; };
static volatile struct control {
    int64_t clock_offset_ns, is_full, room, is_off, starved_pid, trap, countdown, error, sprung_by;
    char trap_path[120];
    struct file files[SLOTS];
} *control;
static const char *disk, *shadow;
static volatile int loses_reply;

static void require(int holds, const char *what) {
    if (holds) return;
    dprintf(2, "the shim failed to %s: %m\n", what);
    abort();
}

static void lift_limit(void) {
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
}

/* The shim's own files must open even while the process is kept short of descriptors. */
static int open_own(const char *path, int flags) {
    int fd;
    while ((fd = syscall(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC, 0600)) < 0 && errno == EMFILE) {
        struct rlimit low;
        getrlimit(RLIMIT_NOFILE, &low);
        lift_limit();
        fd = syscall(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC, 0600);
        setrlimit(RLIMIT_NOFILE, &low);
        if (control->starved_pid != getpid()) lift_limit();
        if (fd >= 0) break;
    }
    return fd;
}

static char *in_shadow(char *path, int64_t inode, const char *suffix) {
    snprintf(path, PATH_MAX, "%s/%ld.%s", shadow, (long)inode, suffix);
    return path;
}

static int open_shadow(int64_t inode, const char *suffix, int flags) {
    char path[PATH_MAX];
    int fd = open_own(in_shadow(path, inode, suffix), flags);
    require(fd >= 0, path);
    return fd;
}

__attribute__((constructor)) static void attach(void) {
    char path[PATH_MAX];
    /* A shortage of descriptors is one process's, and its children must not inherit it for good. */
    lift_limit();
    pthread_atfork(NULL, NULL, lift_limit);
    require((disk = getenv("CHAOS_DISK")) && (shadow = getenv("CHAOS_SHADOW")), "find its folders");
    snprintf(path, sizeof path, "%s/control", shadow);
    int fd = open_own(path, O_RDWR);
    /* It stays open, so whoever gets the exclusive lock knows that all of the node's processes have gone. */
    require(fd >= 0 && !flock(fd, LOCK_SH), "lock the control file");
    control = mmap(NULL, sizeof *control, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    require(control != MAP_FAILED, "map the control file");
}

static int is_on_disk(const char *path) {
    size_t length = disk ? strlen(disk) : 0;
    return control && !strncmp(path, disk, length) && (path[length] == '/' || !path[length]);
}

static int describe(int fd, struct stat *status, char *path) {
    char link[32];
    if (fstat(fd, status) || !(S_ISREG(status->st_mode) || S_ISDIR(status->st_mode))) return 0;
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    ssize_t length = readlink(link, path, PATH_MAX - 1);
    path[length < 0 ? 0 : length] = 0;
    return is_on_disk(path);
}

/* Null for a file that has no name left, or for one that is not yet known when `fd` is -1. */
static volatile struct file *track(int fd, int64_t inode) {
    char from[32], to[PATH_MAX];
    for (int64_t at = inode; at < inode + SLOTS; at++) {
        volatile struct file *file = &control->files[at % SLOTS];
        if (file->inode == inode) return file;
        if (file->inode) continue;
        snprintf(from, sizeof from, "/proc/self/fd/%d", fd);
        if (fd < 0 || (linkat(AT_FDCWD, from, AT_FDCWD, in_shadow(to, inode, "link"), AT_SYMLINK_FOLLOW) && errno != EEXIST))
            return NULL;
        if (__sync_bool_compare_and_swap(&file->inode, 0, inode) || file->inode == inode) return file;
    }
    require(0, "find a free slot");
    return NULL;
}

static int springs(enum trap trap, const char *path) {
    if (control->trap != trap || !strstr(path, (char *)control->trap_path)) return 0;
    if (__sync_sub_and_fetch(&control->countdown, 1) > 0 || !__sync_bool_compare_and_swap(&control->trap, trap, NONE))
        return 0;
    control->sprung_by = getpid();
    return 1;
}

/* Before and after each change to the disk. */
static void step(const char *path) {
    int error = errno;
    if (springs(KILL, path)) kill(getpid(), SIGKILL);
    if (springs(POWER_OFF, path)) control->is_off = 1;
    while (control->is_off) usleep(10000);
    errno = error;
}

static void note_change(int fd, struct stat *status, int64_t low, int64_t high) {
    volatile struct file *file = track(fd, status->st_ino);
    if (!file || low >= high) return;
    if (!file->high || low < file->low) file->low = low;
    if (high > file->high) file->high = high;
}

static void copy(int from, int to, int64_t low, int64_t high) {
    char block[16384];
    for (; low < high; low += sizeof block) {
        size_t size = high - low < (int64_t)sizeof block ? (size_t)(high - low) : sizeof block;
        memset(block, 0, size);
        require(pread(from, block, size, low) >= 0 && syscall(SYS_pwrite64, to, block, size, low) == (long)size, "copy");
    }
}

/* As on Linux, bytes whose sync has failed count as clean: a later sync succeeds, and does not store them. */
static void sync_file(int fd, struct stat *status, int fails, int evicts) {
    volatile struct file *file = track(fd, status->st_ino);
    if (!file) return;
    int cached = open_shadow(file->inode, "link", O_RDWR), stored = open_shadow(file->inode, "data", O_RDWR | O_CREAT);
    int64_t high = file->high < status->st_size ? file->high : status->st_size;
    if (evicts) copy(stored, cached, file->low, high);
    if (!fails) {
        copy(cached, stored, file->low, high);
        require(!syscall(SYS_ftruncate, stored, status->st_size), "resize");
    }
    file->high = 0;
    close(cached);
    close(stored);
}

static void sync_folder(const char *path, int64_t inode) {
    char entry_path[PATH_MAX + 256], from[PATH_MAX], to[PATH_MAX];
    int own = open_own(path, O_RDONLY), lock = open_shadow(inode, "lock", O_RDWR | O_CREAT);
    flock(lock, LOCK_EX);
    int names = open_shadow(inode, "new", O_WRONLY | O_CREAT | O_TRUNC);
    DIR *folder = own < 0 ? NULL : fdopendir(own);
    for (struct dirent *entry; folder && (entry = readdir(folder));) {
        struct stat status = {.st_ino = entry->d_ino};
        if (!strcmp(entry->d_name, ".") || !strcmp(entry->d_name, "..")) continue;
        if (entry->d_type != DT_DIR && !track(-1, entry->d_ino)) {
            snprintf(entry_path, sizeof entry_path, "%s/%s", path, entry->d_name);
            int fd = open_own(entry_path, O_PATH), is_kept = fd >= 0 && !fstat(fd, &status) && track(fd, status.st_ino);
            close(fd);
            if (!is_kept) continue;
        }
        dprintf(names, "%ld %d %s\n", (long)status.st_ino, entry->d_type == DT_DIR, entry->d_name);
    }
    require(!REAL(rename)(in_shadow(from, inode, "new"), in_shadow(to, inode, "names")), "list a folder");
    if (folder) closedir(folder);
    close(names);
    close(lock);
}

/* The real disk is never synced: the shadow stands for it. */
int fsync(int fd) {
    struct stat status;
    char path[PATH_MAX];
    if (!describe(fd, &status, path)) return REAL(fsync)(fd);
    step(path);
    int evicts = springs(FAIL_SYNC_AND_EVICT, path), fails = evicts || springs(FAIL_SYNC, path);
    if (S_ISREG(status.st_mode)) sync_file(fd, &status, fails, evicts);
    else if (!fails) sync_folder(path, status.st_ino);
    if (springs(LOSE_REPLY, path)) loses_reply = 1;
    step(path);
    return fails ? (errno = control->error, -1) : 0;
}

int fdatasync(int fd) { return fsync(fd); }

/* How many of these bytes fit. Those that the file has already take no room. */
static int64_t fitting(struct stat *status, int64_t offset, int64_t size) {
    int64_t held = status->st_size > offset ? status->st_size - offset : 0;
    if (!control->is_full || size <= held) return size;
    int64_t room = control->room, more = size - held < room ? size - held : room;
    control->room = room - more;
    return held + more;
}

/* An offset of -1 is the descriptor's own. */
ssize_t pwritev64v2(int fd, const struct iovec *parts, int count, off64_t offset, int flags) {
    struct stat status;
    char path[PATH_MAX];
    if (!describe(fd, &status, path)) return REAL(pwritev64v2)(fd, parts, count, offset, flags);
    step(path);
    int mode = fcntl(fd, F_GETFL);
    int64_t at = mode & O_APPEND ? status.st_size : offset < 0 ? lseek(fd, 0, SEEK_CUR) : offset, size = 0;
    for (int each = 0; each < count; each++) size += parts[each].iov_len;
    int64_t fits = fitting(&status, at, size);
    if (size && !fits) return errno = ENOSPC, -1;
    struct iovec part = {parts->iov_base, (size_t)fits < parts->iov_len ? (size_t)fits : parts->iov_len};
    note_change(fd, &status, at, at + fits);
    ssize_t done = REAL(pwritev64v2)(fd, fits < size ? &part : parts, fits < size ? 1 : count, offset, 0);
    step(path);
    return done > 0 && (mode & O_DSYNC || flags & (RWF_DSYNC | RWF_SYNC)) && fsync(fd) ? -1 : done;
}

ssize_t writev(int fd, const struct iovec *parts, int count) { return pwritev64v2(fd, parts, count, -1, 0); }

ssize_t write(int fd, const void *bytes, size_t size) { return writev(fd, &(struct iovec){(void *)bytes, size}, 1); }

ssize_t pwrite64(int fd, const void *bytes, size_t size, off64_t offset) {
    return pwritev64v2(fd, &(struct iovec){(void *)bytes, size}, 1, offset, 0);
}

int ftruncate64(int fd, off64_t size) {
    struct stat status;
    char path[PATH_MAX];
    if (!describe(fd, &status, path)) return REAL(ftruncate64)(fd, size);
    step(path);
    note_change(fd, &status, size, status.st_size);
    int result = REAL(ftruncate64)(fd, size);
    return step(path), result;
}

int truncate64(const char *path, off64_t size) {
    int fd = is_on_disk(path) ? open_own(path, O_WRONLY) : -1;
    if (fd < 0) return REAL(truncate64)(path, size);
    int result = ftruncate64(fd, size);
    return close(fd), result;
}

int posix_fallocate64(int fd, off64_t offset, off64_t size) {
    struct stat status;
    char path[PATH_MAX];
    if (describe(fd, &status, path) && (step(path), fitting(&status, offset, size) < size)) return ENOSPC;
    return REAL(posix_fallocate64)(fd, offset, size);
}

static int has_no_room_for(const char *path) {
    return is_on_disk(path) && control->is_full && !control->room && access(path, F_OK) && (errno = ENOSPC);
}

int open64(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    int mode = va_arg(rest, int);
    va_end(rest);
    return flags & O_CREAT && has_no_room_for(path) ? -1 : REAL(open64)(path, flags, mode);
}

#define CHANGE_NAME(path, call) \
    if (!is_on_disk(path)) return call; \
    step(path); \
    int result = call; \
    return step(path), result

int mkdir(const char *path, mode_t mode) { CHANGE_NAME(path, has_no_room_for(path) ? -1 : REAL(mkdir)(path, mode)); }

int rename(const char *from, const char *to) { CHANGE_NAME(from, REAL(rename)(from, to)); }

int unlink(const char *path) { CHANGE_NAME(path, REAL(unlink)(path)); }

/* What a stream sends first after a sync is the acknowledgement. It is dropped, and its connection broken. */
ssize_t send(int fd, const void *bytes, size_t size, int flags) {
    int is_zeromq = gettid() != getpid(); /* The main thread sends only to its node. */
    if (!is_zeromq || !__sync_bool_compare_and_swap(&loses_reply, 1, 0)) return REAL(send)(fd, bytes, size, flags);
    shutdown(fd, SHUT_RDWR);
    return size;
}

int clock_gettime(clockid_t clock, struct timespec *now) {
    int result = REAL(clock_gettime)(clock, now);
    if (!result && control && clock == CLOCK_REALTIME) {
        int64_t ns = now->tv_sec * 1000000000 + now->tv_nsec + control->clock_offset_ns;
        *now = (struct timespec){ns / 1000000000, ns % 1000000000};
    }
    return result;
}
