/* The floor for many connections: one thread that writes back what it reads. It prints its port on loopback. */

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <unistd.h>

enum { EVENTS = 1024, BACKLOG = 4096 };

static int watch(int poller, int descriptor) {
    struct epoll_event event = {.events = EPOLLIN, .data.fd = descriptor};
    return epoll_ctl(poller, EPOLL_CTL_ADD, descriptor, &event);
}

int main(void) {
    static struct epoll_event events[EVENTS];
    static char data[65536];
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    int on = 1, poller = epoll_create1(0), listener = socket(AF_INET, SOCK_STREAM, 0);
    if (setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) /* which its connections inherit */
        || bind(listener, (struct sockaddr *)&address, size) || listen(listener, BACKLOG)
        || getsockname(listener, (struct sockaddr *)&address, &size) || watch(poller, listener)) {
        perror("epoll_echo");
        return 1;
    }
    printf("%d\n", ntohs(address.sin_port));
    fflush(stdout);
    for (;;) {
        int count = epoll_wait(poller, events, EVENTS, -1);
        for (int at = 0; at < count; at++) {
            int ready = events[at].data.fd;
            if (ready == listener) {
                watch(poller, accept(listener, NULL, NULL));
                continue;
            }
            ssize_t length = read(ready, data, sizeof data);
            if (length <= 0 || send(ready, data, length, MSG_NOSIGNAL) != length) close(ready);
        }
    }
}
