/* rowpipe, the command: it picks a command, and turns a failure into a message and an exit status. */
#include <errno.h>
#include <fcntl.h>
#include <locale.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sysexits.h>
#include <unistd.h>

#include "client/cli/command/arguments.h"
#include "client/cli/command/print.h"
#include "common/text.h"
#include "common/util.h"

enum { EXIT_BAD_INPUT = 2 };

extern const struct command run_command, info_command, explain_command, ops_command, gen_command,
    status_command, load_command;

static const struct command *const commands[] = {
    &run_command, &info_command, &explain_command, &ops_command, &gen_command, &status_command, &load_command,
};

static void print_usage(FILE *stream)
{
    fputs("Usage: rowpipe COMMAND [ARGUMENT]...\n\n"
          "Apply one chain of operations to every row of an array, on a GPU or a CPU.\n\n",
          stream);
    for (size_t each = 0; each < RP_COUNT(commands); each++)
        fprintf(stream, "  %-9s%s\n", commands[each]->name, commands[each]->summary);
    fputs("\nEach command has its own --help. \"rowpipe --version\" prints the release.\n"
          "Exit status: 0 done; 2 a bad command, chain or file; 75 try again; 1 otherwise.\n\n"
          "Example:\n"
          "  rowpipe gen fringes --shape 400x400x128 -o fringes.npy\n"
          "  rowpipe run 'dc | rfft | slice 30:40 | phasefit' fringes.npy\n"
          "  rowpipe info scan.mat\n"
          "  rowpipe run 'rfft | abs' 'scan.mat#traces' -o spectra.h5 -o spectra.png\n",
          stream);
}

static bool run(const struct command *command, int argc, const char **argv, struct rp_error *error)
{
    struct arguments arguments;
    bool done = arguments_parse(&arguments, command, argc, argv, error);
    if (done && arguments.given[FLAG_HELP])
        arguments_print_help(&arguments, command);
    else if (done)
        done = command->run(&arguments, error);
    arguments_free(&arguments);
    return done;
}

static bool dispatch(int argc, const char **argv, struct rp_error *error)
{
    const char *name = argv[0];
    if (!strcmp(name, "--help") || !strcmp(name, "-h") || !strcmp(name, "help")) {
        print_usage(stdout);
        return true;
    }
    if (!strcmp(name, "--version")) {
        printf("rowpipe %s\n", rowpipe_get_release());
        return true;
    }
    struct rp_guess guess = {.word = name};
    for (size_t each = 0; each < RP_COUNT(commands); each++) {
        if (!strcmp(name, commands[each]->name))
            return run(commands[each], argc, argv, error);
        rp_guess_offer(&guess, commands[each]->name);
    }
    if (guess.best)
        return rp_fail(error, RP_INVALID, "no command \"%s\"; did you mean \"%s\"?", name, guess.best);
    return rp_fail(error, RP_INVALID, "no command \"%s\"; see \"rowpipe --help\"", name);
}

/* A standard stream that came closed must stay useless, and not become the next file or socket opened. */
static void reserve_standard_streams(void)
{
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        if (fcntl(stream, F_GETFD) < 0)
            open("/dev/null", stream == STDIN_FILENO ? O_WRONLY : O_RDONLY);
}

static bool flush_output(struct rp_error *error)
{
    return (fflush(stdout) == 0 && !ferror(stdout)) ||
           rp_fail(error, RP_FAILED, "cannot write standard output: %s", strerror(errno));
}

int main(int argc, const char **argv)
{
    if (argc < 2) {
        print_usage(stderr);
        return EXIT_BAD_INPUT;
    }
    reserve_standard_streams();
    setlocale(LC_CTYPE, "C.UTF-8"); /* to tell letters from control characters */
    signal(SIGPIPE, SIG_IGN);       /* both become errors that name the file */
    signal(SIGXFSZ, SIG_IGN);

    struct rp_error error;
    if (dispatch(argc - 1, argv + 1, &error) && flush_output(&error))
        return EXIT_SUCCESS;
    fflush(stdout);
    print_line(stderr, "rowpipe: %s", error.message);
    if (error.code == RP_INVALID || error.code == RP_LIMIT)
        return EXIT_BAD_INPUT;
    return rp_code_is_retryable(error.code) ? EX_TEMPFAIL : EXIT_FAILURE;
}
