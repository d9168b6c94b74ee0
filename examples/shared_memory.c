/* Buys 100 AAPL at 10.00 through shared memory, and prints the answer. docs/shared-memory.md has the layout.
 *
 *     cc -O2 -o buy shared_memory.c
 *     GAPLESS_PASSWORD=secret ./buy DIR/shm/17000 ALICE
 */
#define _GNU_SOURCE
#include <endian.h>
#include <err.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

static struct {
    char magic[8];
    uint64_t version, ring_bytes, server_polls, client_polls;
    _Alignas(128) _Atomic uint64_t client_written;
    _Alignas(128) _Atomic uint64_t server_read;
    _Alignas(128) _Atomic uint64_t server_written;
    _Alignas(128) _Atomic uint64_t client_read;
    _Alignas(4096) unsigned char rings[]; /* to the server, then to the client */
} *shared;
static int server;

static void attach(const char *path) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    server = socket(AF_UNIX, SOCK_STREAM, 0);
    if (connect(server, (struct sockaddr *)&address, sizeof address)) err(1, "%s", path);

    char refusal[257] = "";
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
    struct iovec text = {refusal, sizeof refusal - 1};
    struct msghdr message = {.msg_iov = &text, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
    if (recvmsg(server, &message, 0) < 0) err(1, "recvmsg");
    if (!CMSG_FIRSTHDR(&message)) errx(1, "refused: %s", refusal);

    int memory;
    struct stat file;
    memcpy(&memory, CMSG_DATA(CMSG_FIRSTHDR(&message)), sizeof memory);
    if (fstat(memory, &file)) err(1, "fstat");
    shared = mmap(NULL, file.st_size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, memory, 0);
    if (shared == MAP_FAILED) err(1, "mmap");
    if (memcmp(shared->magic, "GAPLRING", 8) || shared->version != 1) errx(1, "the layout is not version 1");
    close(memory);
    shared->client_polls = 1;
}

/* Call it in each turn of a wait. Only the socket tells that the server has gone, and asking it is slow. */
static int has_server_left(void) {
    static unsigned turns;
    char wake_up;
    return ++turns % 1000000 == 0 && recv(server, &wake_up, 1, MSG_DONTWAIT) == 0;
}

static void put(const unsigned char *data, size_t size) {
    uint64_t at = shared->client_written, ring_bytes = shared->ring_bytes;
    while (at + size - atomic_load_explicit(&shared->server_read, memory_order_acquire) > ring_bytes)
        if (has_server_left()) errx(1, "the server has left");
    for (size_t i = 0; i < size; i++) shared->rings[(at + i) & (ring_bytes - 1)] = data[i];
    atomic_store_explicit(&shared->client_written, at + size, memory_order_release);
    if (!shared->server_polls) send(server, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void get(unsigned char *data, size_t size) {
    uint64_t at = shared->client_read, ring_bytes = shared->ring_bytes;
    while (atomic_load_explicit(&shared->server_written, memory_order_acquire) < at + size)
        if (has_server_left() && shared->server_written < at + size) errx(1, "the server has left");
    for (size_t i = 0; i < size; i++) data[i] = shared->rings[ring_bytes + ((at + i) & (ring_bytes - 1))];
    atomic_store_explicit(&shared->client_read, at + size, memory_order_release);
}

/* From here on it is SoupBinTCP and OUCH, as over TCP. A longer session must also send heartbeats. */

static void send_packet(char type, const void *payload, unsigned char size) {
    unsigned char packet[3 + 254] = {0, size + 1, type};
    memcpy(packet + 3, payload, size);
    put(packet, 3 + size);
}

/* The next packet that is no heartbeat, from its type on. */
static unsigned char *next_packet(void) {
    static unsigned char packet[1 << 16];
    do {
        get(packet, 2);
        get(packet, packet[0] << 8 | packet[1]);
    } while (packet[0] == 'H');
    return packet;
}

/* The next OUCH message of one of those types. */
static unsigned char *next_message(const char *types) {
    for (;;) {
        unsigned char *packet = next_packet();
        if (packet[0] == 'S' && strchr(types, packet[1])) return packet + 1;
    }
}

int main(int count, char **arguments) {
    const char *password = getenv("GAPLESS_PASSWORD");
    if (count != 3 || !password) errx(2, "usage: GAPLESS_PASSWORD=... %s SOCKET USER", arguments[0]);
    attach(arguments[1]);

    char login[47];
    snprintf(login, sizeof login, "%-6.6s%-10.10s%10s%20d", arguments[2], password, "", 0);
    send_packet('L', login, 46);
    if (next_packet()[0] != 'A') errx(1, "the login was rejected");

    struct __attribute__((packed)) {
        char type, user_ref[4], side;
        uint32_t quantity;
        char symbol[8];
        uint64_t price;
        char time_in_force, display, capacity, sweep, cross, client_id[14];
        uint16_t appendage_bytes;
    } order = {'O', "", 'B', htobe32(100), "AAPL    ", htobe64(100000), '0', 'Y', 'A', 'N', 'N', "FROM-C        ", 0};
    send_packet('U', "Q", 1); /* Account Query, for the next UserRefNum */
    memcpy(order.user_ref, next_message("Q") + 9, 4);
    send_packet('U', &order, sizeof order);

    unsigned char *answer = next_message("AJ");
    if (answer[0] == 'J') errx(1, "rejected with reason %d", answer[13] << 8 | answer[14]);
    puts("accepted");
    send_packet('O', "", 0);
}
