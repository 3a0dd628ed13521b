/* The codec of docs/frames.md. It allocates nothing, and needs only string.h. */
#ifndef FRAME_H
#define FRAME_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { KEY_BYTES = 16, OVERHEAD_BYTES = 39, FRAME_BYTES_MAX = 2048, PAYLOAD_BYTES = 256 };
enum frame_type { HELLO = 1, WELCOME, RESET, HEARTBEAT, STATUS, ACK, NACK, COMMAND, RESULT, SYNC_REQUEST, SYNC };
enum form { PLACES_MAX = 9, FORM_TEXT = 12 };
enum scan { SOUND, NOISE, INCOMPLETE, WRONG_CRC };

struct head {
    enum frame_type type;
    uint64_t id, time_ms;
    uint8_t priority, retries;
};

struct frame {
    struct head head;
    bool is_whole;
    const uint8_t *start, *payload;
    size_t length; /* Of the payload. */
};

struct payload {
    uint8_t bytes[PAYLOAD_BYTES];
    size_t length;
};

struct item {
    uint8_t tag, form;
    const uint8_t *value;
    size_t length;
    int64_t digits; /* If it is a number. */
};

extern const uint8_t ZERO_KEY[KEY_BYTES];

uint64_t sign(const uint8_t *key, const uint8_t *bytes, size_t length);
uint64_t derive(const uint8_t *key, uint8_t label, uint64_t first, uint64_t second);
void derive_key(uint8_t *out, const uint8_t *key, uint8_t label, uint64_t hello_id, uint64_t nonce);

/* An item that does not fit is left out. */
void put_number(struct payload *payload, uint8_t tag, int64_t digits, uint8_t places);
void put_text(struct payload *payload, uint8_t tag, const void *text, size_t length);

/* `out` has room for OVERHEAD_BYTES + PAYLOAD_BYTES. Gives the frame's length. */
size_t write_frame(uint8_t *out, const struct head *head, const struct payload *payload, const uint8_t *key);
enum scan read_frame(struct frame *frame, const uint8_t *bytes, size_t length);
bool is_signed(const struct frame *frame, const uint8_t *key);

/* Reads the item at `*offset` of the payload, and moves past it. False at the end. */
bool next_item(const struct frame *frame, size_t *offset, struct item *item);
/* The whole number with this tag, or zero. */
int64_t find_number(const struct frame *frame, uint8_t tag);

#endif
