// Appends "UNIX_NANOSECONDS PID SLOT" to $STAMP_FILE, with the time of its
// first instruction. Built with -DSTAY, it then lives until it is killed.
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

int main(void) {
	struct timespec now;
	clock_gettime(CLOCK_REALTIME, &now);
#ifdef STAY
	// s6 restarts at once only what has said that it is ready. Elsewhere, 3 is closed.
	dprintf(3, "\n");
#endif
	const char *slot = getenv("SCHEDULD_SLOT");
	int stamps = open(getenv("STAMP_FILE"), O_WRONLY | O_APPEND);
	if (dprintf(stamps, "%lld%09ld %d %s\n", (long long)now.tv_sec, now.tv_nsec, getpid(), slot ? slot : "-") < 0)
		return 1;
#ifdef STAY
	pause();
#endif
	return 0;
}
