#include "client/cli/command/daemon.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/cli/array/api_types.h"
#include "client/cli/command/print.h"
#include "client/cli/io/file.h"

enum { ACTIVATION_DESCRIPTOR = 3, EXIT_NOT_RUN = 127 };

static const char *named_address(const struct arguments *arguments)
{
    const char *text = arguments->addresses ? arguments->addresses : getenv("ROWPIPE_ADDRESS");
    return text && *text ? text : NULL;
}

/* Only the first token is used, so the daemon's own file will do. */
static bool take_token(void *context, const char *token, struct rp_error *error)
{
    struct daemon *daemon = context;
    if (!*daemon->token)
        snprintf(daemon->token, sizeof daemon->token, "%s", token);
    return true;
}

static rowpipe_connection *connect_to(const struct daemon *daemon, const char *address,
                                      struct rp_error *error)
{
    const rowpipe_connect_options options = {
        .size = sizeof options,
        .address = address,
        .token = *daemon->token ? daemon->token : NULL,
        .ca_file = daemon->ca_file,
        .stripes = daemon->stripes,
    };
    rowpipe_error cause;
    rowpipe_connection *connection = rowpipe_connect(&options, &cause);
    if (!connection)
        fail_as(error, &cause);
    return connection;
}

rowpipe_connection *daemon_connect(const struct daemon *daemon, struct rp_error *error)
{
    return connect_to(daemon, daemon->has_peers ? daemon->named : daemon->address.text, error);
}

bool daemon_find(struct daemon *daemon, const struct arguments *arguments, struct rp_error *error)
{
    const char *address = named_address(arguments), *token_file = arguments->text[FLAG_TOKEN_FILE];
    *daemon = (struct daemon){
        .has_peers = address && rp_address_separator(address),
        .named = address,
        .stripes = (unsigned)arguments->stripes,
        .ca_file = arguments->text[FLAG_CA_FILE],
    };
    if ((token_file && !rp_read_tokens(token_file, take_token, daemon, error)) ||
        (!address && !rp_address_default(&daemon->address, error)))
        return false;
    /* Even the default is left to the library, which then checks who answers there. */
    daemon->connection = connect_to(daemon, address, error);
    return daemon->connection &&
           rp_address_parse(rowpipe_connection_address(daemon->connection), &daemon->address, error);
}

/* Makes a listening socket that has no name left by the time this returns, so that nothing remains to clean
 * up after any death. It is reached through a descriptor of the name it had, which only this process holds.
 */
static bool listen_in_private(int *listener, int *socket_path, struct rp_error *error)
{
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s/rowpipe-XXXXXX", temporary_folder());
    if (!mkdtemp(folder))
        return rp_fail(error, RP_FAILED, "cannot make a folder in %s (TMPDIR): %s", temporary_folder(),
                       strerror(errno));

    /* By way of the folder's descriptor, the name fits a socket's address however long TMPDIR is. */
    const int inside = open(folder, O_PATH | O_CLOEXEC);
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    snprintf(name.sun_path, sizeof name.sun_path, "/proc/self/fd/%d/socket", inside);
    *listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    const bool bound = *listener >= 0 && bind(*listener, (struct sockaddr *)&name, sizeof name) == 0;
    *socket_path = bound && listen(*listener, SOMAXCONN) == 0 ? open(name.sun_path, O_PATH | O_CLOEXEC) : -1;
    if (*socket_path < 0) {
        rp_error_set(error, RP_FAILED, "cannot make a socket in %s: %s", folder, strerror(errno));
        close(*listener);
    }
    unlink(name.sun_path);
    close(inside);
    rmdir(folder);
    return *socket_path >= 0;
}

/* In the child: passes the listener as systemd's socket activation does. */
static _Noreturn void become_daemon(int listener, pid_t parent)
{
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent)
        _exit(EXIT_FAILURE);
    setsid(); /* the terminal's signals are for the command, which may be ignoring them */
    dup2(listener, ACTIVATION_DESCRIPTOR);
    fcntl(ACTIVATION_DESCRIPTOR, F_SETFD, 0);
    /* The data's pipes are the command's alone. */
    const int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    dup2(nothing, STDIN_FILENO);
    dup2(nothing, STDOUT_FILENO);

    char pid[16];
    snprintf(pid, sizeof pid, "%d", (int)getpid());
    setenv("LISTEN_PID", pid, true);
    setenv("LISTEN_FDS", "1", true);
    unsetenv("LISTEN_FDNAMES");
    unsetenv("NOTIFY_SOCKET");

    /* It has no other client to protect, so it may wait for a slow pipe. */
    char *const argv[] = {"rowpiped", "--set", "daemon.log_level=error", "--set", "limits.stall=1000000",
                          NULL};
    char path[PATH_MAX + sizeof "rowpiped"] = "";
    char *slash = readlink("/proc/self/exe", path, PATH_MAX - 1) > 0 ? strrchr(path, '/') : NULL;
    if (slash) {
        memcpy(slash + 1, "rowpiped", sizeof "rowpiped");
        execv(path, argv);
    }
    execvp(argv[0], argv);
    _exit(EXIT_NOT_RUN);
}

/* A private daemon has nothing to save, so it is killed. Returns its status, as from waitpid. */
static int end_child(struct daemon *daemon)
{
    int status = 0;
    kill(daemon->child, SIGKILL);
    waitpid(daemon->child, &status, 0);
    close(daemon->socket_path);
    daemon->child = 0;
    return status;
}

static bool fail_as_exit(int status, enum rp_code code, struct rp_error *error)
{
    if (!WIFEXITED(status))
        return rp_fail(error, code, "rowpiped died: %s", strsignal(WTERMSIG(status)));
    if (WEXITSTATUS(status) == EXIT_NOT_RUN)
        return rp_fail(error, code, "cannot run rowpiped, from beside rowpipe or from PATH");
    return rp_fail(error, code, "rowpiped exited with status %d", WEXITSTATUS(status));
}

static bool fail_to_start(struct daemon *daemon, struct rp_error *error)
{
    const int status = end_child(daemon);
    if (WIFEXITED(status) || WTERMSIG(status) != SIGKILL)
        return fail_as_exit(status, RP_FAILED, error);
    error->code = RP_FAILED;
    return false;
}

static bool start(struct daemon *daemon, struct rp_error *error)
{
    int listener;
    const sigset_t signals = hold_signals();
    const bool listening = listen_in_private(&listener, &daemon->socket_path, error);
    release_signals(&signals);
    if (!listening)
        return false;

    const pid_t parent = getpid(), child = fork();
    if (child == 0)
        become_daemon(listener, parent);
    /* Only the daemon holds the listener now, so connecting fails as soon as it dies. */
    close(listener);
    if (child < 0) {
        close(daemon->socket_path);
        return rp_fail(error, RP_FAILED, "cannot fork: %s", strerror(errno));
    }
    daemon->child = child;

    char address[48];
    snprintf(address, sizeof address, "unix:/proc/self/fd/%d", daemon->socket_path);
    if (rp_address_parse(address, &daemon->address, error))
        daemon->connection = daemon_connect(daemon, error);
    return daemon->connection || fail_to_start(daemon, error);
}

bool daemon_find_or_start(struct daemon *daemon, const struct arguments *arguments, struct rp_error *error)
{
    if (daemon_find(daemon, arguments, error))
        return true;
    if (named_address(arguments) || error->code != RP_UNAVAILABLE)
        return false;
    print_line(stderr, "rowpipe: no daemon at %s; starting a private one", daemon->address.text);
    if (start(daemon, error))
        return true;
    rp_error_prefix(error, "the private daemon did not start: ");
    return false;
}

bool daemon_has_exited(const struct daemon *daemon)
{
    siginfo_t info = {0};
    return daemon->child && waitid(P_PID, (id_t)daemon->child, &info, WEXITED | WNOHANG | WNOWAIT) == 0 &&
           info.si_pid;
}

void daemon_explain_loss(struct daemon *daemon, struct rp_error *error)
{
    if (!daemon->child || error->code != RP_UNAVAILABLE)
        return;
    fail_as_exit(end_child(daemon), RP_UNAVAILABLE, error);
    rp_error_prefix(error, "the private daemon was lost: ");
}

void daemon_close(struct daemon *daemon)
{
    rowpipe_close(daemon->connection);
    daemon->connection = NULL;
    if (daemon->child)
        end_child(daemon);
}
