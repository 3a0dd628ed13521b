/* A made-up pump, on POSIX. It takes a reading every 10 ms until it has COUNT, and prints each command that it
 * executes.
 *
 *     cc -o pump frame.c node.c main.c
 *     ./pump NAME KEY COUNT tcp|udp PORT    to an edge on this machine
 *     ./pump NAME KEY COUNT stdio           with a serial line as its standard input and output
 */
#include <arpa/inet.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include "node.h"

/* Deadlines need a clock that counts sleep, which Linux's monotonic one does not. */
#ifdef CLOCK_BOOTTIME
#define UPTIME CLOCK_BOOTTIME
#else
#define UPTIME CLOCK_MONOTONIC
#endif

enum word { N, RPM, TEMPERATURE, SET_SPEED };
enum { READING_EVERY_MS = 10, RPM_MAX = 3000 };

static const char *const WORDS[] = {"n", "rpm", "temperature", "set_speed", NULL};
static int input = STDIN_FILENO, output = STDOUT_FILENO;
static int64_t rpm = 1450;

static uint64_t clock_ms(clockid_t clock) {
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

/* A frame that is not written is lost, as on any link. */
static void send_frame(const uint8_t *frame, size_t length) {
    if (output >= 0 && write(output, frame, length) < 0) perror("write");
}

static enum state execute(uint8_t word, const struct frame *command, size_t offset) {
    struct item argument;
    if (word != SET_SPEED || !next_item(command, &offset, &argument) || argument.tag != RPM) return FAILED;
    if (argument.form != 0 || argument.digits < 0 || argument.digits > RPM_MAX) return FAILED;
    rpm = argument.digits;
    (void)fprintf(stderr, "set_speed %" PRId64 "\n", rpm);
    return EXECUTED;
}

static void connect_to(int type, uint16_t port) {
    const struct sockaddr_in edge = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    input = socket(AF_INET, type, 0);
    if (input >= 0 && connect(input, (const struct sockaddr *)&edge, sizeof edge) < 0) {
        close(input);
        input = -1;
    }
    output = input;
}

static bool parse_key(uint8_t *key, const char *hex) {
    const size_t digits = 2 * (size_t)KEY_BYTES;
    if (strlen(hex) != digits || strspn(hex, "0123456789abcdef") != digits) return false;
    for (size_t i = 0; i < KEY_BYTES; i++) key[i] = (uint8_t)strtoul((char[]){hex[2 * i], hex[2 * i + 1], 0}, NULL, 16);
    return true;
}

static bool record(struct node *node, int64_t n) {
    struct payload values = {{0}, 0};
    put_number(&values, N, n, 0);
    put_number(&values, RPM, rpm, 0);
    put_number(&values, TEMPERATURE, n - 50, 1);
    return node_record(node, &values, clock_ms(UPTIME));
}

int main(int count, char **arguments) {
    static struct node node = {.words = WORDS, .send = send_frame, .execute = execute};
    const bool is_stdio = count == 5 && strcmp(arguments[4], "stdio") == 0;
    const bool is_tcp = count == 6 && strcmp(arguments[4], "tcp") == 0;
    const bool is_udp = count == 6 && strcmp(arguments[4], "udp") == 0;
    if (!(is_stdio || is_tcp || is_udp) || !parse_key(node.key, arguments[2])) {
        (void)fputs("usage: pump NAME KEY COUNT (tcp PORT | udp PORT | stdio); KEY has 32 hex digits\n", stderr);
        return 2;
    }
    (void)signal(SIGPIPE, SIG_IGN);
    node.name = arguments[1];
    node_start(&node, clock_ms(CLOCK_REALTIME));
    if (!is_stdio) input = output = -1;

    const int64_t readings = strtoll(arguments[3], NULL, 10);
    uint64_t read_at_ms = 0;
    for (int64_t taken = 0;;) {
        if (input < 0) connect_to(is_tcp ? SOCK_STREAM : SOCK_DGRAM, (uint16_t)strtoul(arguments[5], NULL, 10));
        if (taken < readings && clock_ms(UPTIME) >= read_at_ms && record(&node, taken)) {
            read_at_ms = clock_ms(UPTIME) + READING_EVERY_MS;
            taken++;
        }
        node_poll(&node, clock_ms(UPTIME));
        if (node.refusal) (void)fprintf(stderr, "refused, for reason %" PRId64 "\n", node.refusal);
        node.refusal = 0;

        struct pollfd link = {.fd = input, .events = POLLIN};
        if (poll(&link, 1, READING_EVERY_MS) <= 0 || input < 0) continue;
        uint8_t bytes[FRAME_BYTES_MAX];
        const ssize_t length = read(input, bytes, sizeof bytes);
        if (length > 0) {
            node_receive(&node, bytes, (size_t)length, clock_ms(UPTIME));
        } else if (is_stdio) {
            return 0;
        } else if (is_tcp) {
            close(input);
            input = output = -1;
        }
    }
}
