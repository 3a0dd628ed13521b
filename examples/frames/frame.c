#include "frame.h"

#include <string.h>

enum { PAYLOAD_AT = 29, LONG_LENGTH = 15 };

const uint8_t ZERO_KEY[KEY_BYTES] = {0};

static uint64_t get(const uint8_t *bytes, size_t count) {
    uint64_t number = 0;
    for (size_t i = 0; i < count; i++) number = number << 8 | bytes[i];
    return number;
}

static void put(uint8_t *bytes, size_t count, uint64_t number) {
    for (size_t i = count; i > 0; i--, number >>= 8) bytes[i - 1] = (uint8_t)number;
}

static uint16_t crc(const uint8_t *bytes, size_t length) {
    uint32_t sum = 0xFFFF;
    for (size_t i = 0; i < length; i++) {
        sum ^= (uint32_t)bytes[i] << 8;
        for (int bit = 0; bit < 8; bit++) sum = sum << 1 ^ (sum & 0x8000 ? 0x1021U : 0U);
    }
    return (uint16_t)sum;
}

static uint64_t little_endian(const uint8_t *bytes, size_t count) {
    uint64_t word = 0;
    for (size_t i = count; i > 0; i--) word = word << 8 | bytes[i - 1];
    return word;
}

static uint64_t rotate(uint64_t word, unsigned bits) { return word << bits | word >> (64 - bits); }

static void sip_rounds(uint64_t *v, int rounds) {
    for (int round = 0; round < rounds; round++) {
        v[0] += v[1];
        v[2] += v[3];
        v[1] = rotate(v[1], 13) ^ v[0];
        v[3] = rotate(v[3], 16) ^ v[2];
        v[0] = rotate(v[0], 32) + v[3];
        v[2] += v[1];
        v[1] = rotate(v[1], 17) ^ v[2];
        v[3] = rotate(v[3], 21) ^ v[0];
        v[2] = rotate(v[2], 32);
    }
}

uint64_t sign(const uint8_t *key, const uint8_t *bytes, size_t length) {
    const uint64_t k0 = little_endian(key, 8), k1 = little_endian(key + 8, 8);
    uint64_t v[] = {k0 ^ 0x736f6d6570736575U, k1 ^ 0x646f72616e646f6dU, k0 ^ 0x6c7967656e657261U,
                    k1 ^ 0x7465646279746573U};
    for (size_t at = 0; at <= length; at += 8) {
        const size_t left = length - at;
        const uint64_t word = little_endian(bytes + at, left < 8 ? left : 8) | (left < 8 ? (uint64_t)length << 56 : 0);
        v[3] ^= word;
        sip_rounds(v, 2);
        v[0] ^= word;
    }
    v[2] ^= 0xFF;
    sip_rounds(v, 4);
    return v[0] ^ v[1] ^ v[2] ^ v[3];
}

uint64_t derive(const uint8_t *key, uint8_t label, uint64_t first, uint64_t second) {
    uint8_t bytes[17] = {label};
    put(bytes + 1, 8, first);
    put(bytes + 9, 8, second);
    return sign(key, bytes, sizeof bytes);
}

void derive_key(uint8_t *out, const uint8_t *key, uint8_t label, uint64_t hello_id, uint64_t nonce) {
    put(out, 8, derive(key, label, hello_id, nonce));
    put(out + 8, 8, derive(key, (uint8_t)(label + 1), hello_id, nonce));
}

static void put_item(struct payload *payload, uint8_t tag, uint8_t form, const void *value, size_t length) {
    const size_t head = length < LONG_LENGTH ? 2 : 4;
    if (head + length > PAYLOAD_BYTES - payload->length) return;
    uint8_t *item = payload->bytes + payload->length;
    item[0] = tag;
    item[1] = (uint8_t)((size_t)form << 4 | (length < LONG_LENGTH ? length : (size_t)LONG_LENGTH));
    put(item + 2, head - 2, length);
    memcpy(item + head, value, length);
    payload->length += head + length;
}

void put_number(struct payload *payload, uint8_t tag, int64_t digits, uint8_t places) {
    size_t width = digits == 0 ? 0 : 1;
    for (uint64_t rest = (digits < 0 ? ~(uint64_t)digits : (uint64_t)digits) >> 7; rest > 0; rest >>= 8) width++;
    uint8_t value[8] = {0};
    put(value, width, (uint64_t)digits);
    put_item(payload, tag, places, value, width);
}

void put_text(struct payload *payload, uint8_t tag, const void *text, size_t length) {
    put_item(payload, tag, FORM_TEXT, text, length);
}

size_t write_frame(uint8_t *out, const struct head *head, const struct payload *payload, const uint8_t *key) {
    const size_t end = PAYLOAD_AT + payload->length;
    memset(out, 0, PAYLOAD_AT);
    put(out, 3, 0x5A5A10U | (unsigned)head->type);
    put(out + 3, 2, payload->length);
    put(out + 8, 8, head->id);
    put(out + 16, 8, head->time_ms);
    out[24] = (uint8_t)((unsigned)head->priority << 5 | (head->retries < 31 ? head->retries : 31U));
    put(out + 27, 2, 1);
    memcpy(out + PAYLOAD_AT, payload->bytes, payload->length);
    put(out + end, 8, sign(key, out, end));
    put(out + end + 8, 2, crc(out, end + 8));
    return end + 10;
}

enum scan read_frame(struct frame *frame, const uint8_t *bytes, size_t length) {
    if (length < 8) return INCOMPLETE;
    const size_t payload = (size_t)get(bytes + 3, 2);
    if (get(bytes, 3) >> 4 != 0x5A5A1 || get(bytes + 5, 3) != 0 || payload > FRAME_BYTES_MAX - OVERHEAD_BYTES)
        return NOISE;
    if (length < payload + OVERHEAD_BYTES) return INCOMPLETE;
    if (crc(bytes, payload + OVERHEAD_BYTES) != 0) return WRONG_CRC;
    const struct head head = {(enum frame_type)(bytes[2] & 15), get(bytes + 8, 8), get(bytes + 16, 8),
                              (uint8_t)(bytes[24] >> 5), (uint8_t)(bytes[24] & 31)};
    *frame = (struct frame){head, get(bytes + 27, 2) == 1, bytes, bytes + PAYLOAD_AT, payload};
    return SOUND;
}

bool is_signed(const struct frame *frame, const uint8_t *key) {
    return sign(key, frame->start, PAYLOAD_AT + frame->length) == get(frame->payload + frame->length, 8);
}

bool next_item(const struct frame *frame, size_t *offset, struct item *item) {
    const uint8_t *at = frame->payload + *offset;
    const size_t left = frame->length - *offset;
    if (left < 2) return false;
    const size_t head = (at[1] & 15) == LONG_LENGTH ? 4 : 2;
    if (left < head) return false;
    const size_t length = head == 4 ? (size_t)get(at + 2, 2) : at[1] & 15U;
    if (left - head < length) return false;
    *item = (struct item){at[0], (uint8_t)(at[1] >> 4), at + head, length, 0};
    if (item->form <= PLACES_MAX && length > 0 && length <= 8) {
        const uint64_t sign_bit = (uint64_t)1 << (length * 8 - 1);
        item->digits = (int64_t)((get(item->value, length) ^ sign_bit) - sign_bit);
    }
    *offset += head + length;
    return true;
}

int64_t find_number(const struct frame *frame, uint8_t tag) {
    struct item item;
    for (size_t offset = 0; next_item(frame, &offset, &item);)
        if (item.tag == tag && item.form == 0) return item.digits;
    return 0;
}
