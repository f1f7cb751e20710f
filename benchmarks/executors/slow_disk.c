/* While the file named by SLOW_DISK_SWITCH exists, each flush takes 2 ms longer and adds a byte to that file. */

#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

static int flush(const char *name, int file) {
    int tally = open(getenv("SLOW_DISK_SWITCH"), O_WRONLY | O_APPEND | O_CLOEXEC);
    if (tally >= 0) {
        write(tally, ".", 1);
        close(tally);
        usleep(2000);
    }
    return ((int (*)(int))dlsym(RTLD_NEXT, name))(file);
}

int fsync(int file) { return flush("fsync", file); }

int fdatasync(int file) { return flush("fdatasync", file); }
