/* rowpiped's command line. */
#include <popt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/util.h"
#include "daemon/base/log.h"
#include "daemon/server.h"

enum { EXIT_USAGE = 2 };

struct options {
    struct rp_launch launch;
    char *config, *device, *trace;
    char **listen, **settings; /* each ends with NULL */
    int check_config, version;
};

static bool parse_options(int argc, const char **argv, struct options *options, struct rp_error *error)
{
    const struct poptOption table[] = {
        {"config", 0, POPT_ARG_STRING, &options->config, 0, "read settings from this file", "FILE"},
        {"listen", 0, POPT_ARG_ARGV, &options->listen, 0,
         "listen on unix:PATH, or HOST:PORT after tcp:, tls: or http:, in place of the file's addresses; may "
         "be repeated",
         "ADDRESS"},
        {"device", 0, POPT_ARG_STRING, &options->device, 0,
         "auto (the default), cpu, cuda or cuda:N, or several to share each job, such as cuda,cpu", "DEVICE"},
        {"set", 0, POPT_ARG_ARGV, &options->settings, 0, "change one setting; may be repeated",
         "SECTION.KEY=VALUE"},
        {"trace", 0, POPT_ARG_STRING, &options->trace, 0,
         "write every chunk's stages as a timeline for Perfetto", "FILE"},
        {"check-config", 0, POPT_ARG_NONE, &options->check_config, 0, "check the settings, and exit", NULL},
        {"version", 0, POPT_ARG_NONE, &options->version, 0, "print the release, and exit", NULL},
        POPT_AUTOHELP POPT_TABLEEND,
    };
    poptContext context = poptGetContext(NULL, argc, argv, table, 0);
    const int status = poptGetNextOpt(context);
    bool parsed = true;
    if (status < -1)
        parsed =
            rp_fail(error, RP_INVALID, "%s: %s; see --help", poptBadOption(context, 0), poptStrerror(status));
    else if (poptPeekArg(context))
        parsed = rp_fail(error, RP_INVALID, "unexpected argument \"%s\"; see --help", poptPeekArg(context));
    poptFreeContext(context);
    return parsed;
}

static void free_list(char **list)
{
    for (char **each = list; each && *each; each++)
        free(*each);
    free(list);
}

static void free_options(struct options *options)
{
    free(options->config);
    free(options->device);
    free(options->trace);
    free_list(options->listen);
    free_list(options->settings);
}

static bool apply_setting(struct rp_config *config, const char *setting, struct rp_error *error)
{
    const char *equals = strchr(setting, '=');
    if (!equals)
        return rp_fail(error, RP_INVALID, "--set needs SECTION.KEY=VALUE, not \"%s\"", setting);
    char name[128];
    snprintf(name, sizeof name, "%.*s", (int)(equals - setting), setting);
    return rp_config_set(config, name, equals + 1, error);
}

static bool configure(const struct rp_launch *launch, struct rp_config *config, struct rp_error *error)
{
    const struct options *options = RP_CONTAINER(launch, const struct options, launch);
    if (!rp_config_init(config, error) ||
        (options->config && !rp_config_read(config, options->config, error)))
        return false;
    if (options->listen)
        config->listen.count = 0;
    for (char **address = options->listen; address && *address; address++)
        if (!rp_config_set(config, "daemon.listen", *address, error))
            return false;
    for (char **setting = options->settings; setting && *setting; setting++)
        if (!apply_setting(config, *setting, error))
            return false;
    return !options->device || rp_config_set(config, "daemon.device", options->device, error);
}

static bool run(struct options *options, char **argv, struct rp_error *error)
{
    options->launch = (struct rp_launch){argv, options->trace, configure};
    if (options->version)
        puts("rowpiped " RP_RELEASE);
    else if (!options->check_config)
        return rp_serve(&options->launch, error);
    else if (rp_check_launch(&options->launch, error))
        puts("the configuration is good");
    else
        return false;
    return true;
}

int main(int argc, char **argv)
{
    struct options options = {0};
    struct rp_error error;
    const bool succeeded = rp_log_open(&error) &&
                           parse_options(argc, (const char **)argv, &options, &error) &&
                           run(&options, argv, &error);
    free_options(&options);
    if (!succeeded)
        rp_log(RP_ERROR, "%s", error.message);
    rp_log_flush();
    if (succeeded)
        return EXIT_SUCCESS;
    return error.code == RP_INVALID ? EXIT_USAGE : EXIT_FAILURE;
}
