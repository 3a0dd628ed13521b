#include "node.h"

#include <string.h>

enum tag { ORDER = 0xE0, NAME, WORD, ROOM, WAIT, PERIOD, NONCE, EDGE, REASON, MEMORY, UTC };
enum more_tags { UNIT = 0xEE, BITS = 0xF1, SERIAL = 0xF2, STATE = 0xF3, REPEAT = 0xF5 };
/* A room of 256 fits the shortest frame that the edge may choose, so no command comes in fragments. */
enum { ORDER_MARK = 0x01020304, ROOM_BYTES = 256, WAIT_MS = 20, PERIOD_S = 5, RESEND_MS = 400, GAP_MS = 500 };

static const struct payload EMPTY = {{0}, 0};

static void transmit(const struct node *node, struct head head, const struct payload *payload) {
    uint8_t out[OVERHEAD_BYTES + PAYLOAD_BYTES];
    node->send(out, write_frame(out, &head, payload, head.type == HELLO ? node->key : node->up));
}

static uint64_t doubled(uint64_t first_ms, unsigned times) { return first_ms << (times < 4 ? times : 4); }

static void enter(struct node *node, bool has_keys) {
    node->phase = has_keys ? WELCOMED : GREETING;
    node->asked_id = node->ask_at_ms = node->unanswered = 0;
}

static void resend_all(struct node *node) {
    for (size_t i = 0; i < SLOTS; i++) node->slots[i].due_ms = 0;
}

/* Sends a hello or a heartbeat. */
static void ask(struct node *node, uint64_t now_ms) {
    struct payload payload = EMPTY;
    if (node->phase != GREETING && node->unanswered >= 4) enter(node, false);
    if (node->phase == GREETING) {
        put_number(&payload, ORDER, ORDER_MARK, 0);
        put_text(&payload, NAME, node->name, strlen(node->name));
        put_number(&payload, ROOM, ROOM_BYTES, 0);
        put_number(&payload, WAIT, WAIT_MS, 0);
        put_number(&payload, PERIOD, PERIOD_S, 0);
        for (const char *const *word = node->words; *word; word++) put_text(&payload, WORD, *word, strlen(*word));
    } else {
        put_number(&payload, MEMORY, node->memory, 0);
        if (node->epoch_ms) put_number(&payload, UTC, (int64_t)(node->epoch_ms + now_ms), 0);
    }
    node->asked_id = ++node->last_id;
    node->asked_ms = now_ms;
    node->ask_at_ms = now_ms + doubled(1000, node->unanswered++);
    transmit(node, (struct head){node->phase == GREETING ? HELLO : HEARTBEAT, node->asked_id, now_ms, 0, 0}, &payload);
}

static void set_clock(struct node *node, uint64_t edge_ms, uint64_t now_ms) {
    if (edge_ms <= now_ms) return;
    const uint64_t least = edge_ms - now_ms, most = edge_ms - node->asked_ms;
    if (!node->epoch_ms) node->epoch_ms = least + (most - least) / 2;
    if (node->epoch_ms < least) node->epoch_ms = least;
    if (node->epoch_ms > most) node->epoch_ms = most;
}

static void handle_welcome(struct node *node, const struct frame *welcome, uint64_t now_ms) {
    const int64_t nonce = find_number(welcome, NONCE), edge = find_number(welcome, EDGE);
    if (!is_signed(welcome, node->key) || find_number(welcome, ORDER) != ORDER_MARK) return;
    if (!node->memory || edge != node->edge) {
        memset(node->serials, 0, sizeof node->serials);
        node->edge = edge;
        node->memory = nonce;
    }
    derive_key(node->up, node->key, 1, welcome->head.id, (uint64_t)nonce);
    derive_key(node->down, node->key, 3, welcome->head.id, (uint64_t)nonce);
    set_clock(node, welcome->head.time_ms, now_ms);
    enter(node, true);
    resend_all(node);
}

static void handle_command(struct node *node, const struct frame *command, uint64_t now_ms) {
    const uint8_t priority = command->head.priority;
    struct item name, item;
    size_t arguments = 0;
    if (!command->is_whole || priority >= PRIORITIES || !next_item(command, &arguments, &name)) return;
    const struct head head = {RESULT, command->head.id, now_ms, priority, 0};
    bool names_units = false, names_node = false;
    for (size_t offset = arguments; next_item(command, &offset, &item);) {
        if (item.tag != UNIT) continue;
        names_units = true;
        if (item.length == 0) names_node = true;
        struct payload refusal = EMPTY;
        put_text(&refusal, UNIT, item.value, item.length);
        put_number(&refusal, SERIAL, name.digits, 0);
        put_number(&refusal, STATE, NO_SUCH_UNIT, 0);
        if (item.length > 0) transmit(node, head, &refusal);
    }
    if ((names_units && !names_node) || name.digits < node->serials[priority]) return;

    const bool is_repeat = name.digits == node->serials[priority];
    enum state state = node->states[priority];
    if (!is_repeat) state = now_ms >= command->head.time_ms ? EXPIRED : node->execute(name.tag, command, arguments);
    if (state != BUSY) {
        node->serials[priority] = name.digits;
        node->states[priority] = state;
    }
    struct payload result = EMPTY;
    put_number(&result, SERIAL, name.digits, 0);
    put_number(&result, STATE, state, 0);
    if (is_repeat) put_number(&result, REPEAT, 0, 0);
    transmit(node, head, &result);
}

static void handle_signed(struct node *node, const struct frame *frame, uint64_t now_ms) {
    const struct head head = frame->head;
    if (head.type == COMMAND) handle_command(node, frame, now_ms);
    if (head.type == SYNC_REQUEST) {
        transmit(node, (struct head){SYNC, head.id, 0, 0, 0}, &EMPTY);
        resend_all(node);
    }
    if (head.type == ACK && head.id == node->asked_id) {
        set_clock(node, head.time_ms, now_ms);
        node->phase = OPEN;
        node->asked_id = node->unanswered = 0;
        node->ask_at_ms = now_ms + (uint64_t)PERIOD_S * 1000;
    }
    const uint64_t bits = head.type == ACK ? (uint64_t)find_number(frame, BITS) : 0;
    for (struct slot *slot = node->slots; slot < node->slots + SLOTS; slot++) {
        const uint64_t ahead = slot->head.id - head.id;
        if (ahead < 64 && bits >> ahead & 1) slot->is_held = false;
        if (ahead == 0 && head.type == NACK) slot->due_ms = 0;
    }
}

static void handle(struct node *node, const struct frame *frame, uint64_t now_ms) {
    const bool is_answer = node->asked_id && frame->head.id == node->asked_id;
    if (node->phase == GREETING) {
        if (is_answer && frame->head.type == WELCOME) handle_welcome(node, frame, now_ms);
        if (is_answer && frame->head.type == RESET) node->refusal = find_number(frame, REASON);
    } else if (frame->head.type == RESET) {
        if (is_answer) enter(node, false);
        if (!node->asked_id) node->ask_at_ms = 0;
    } else if (is_signed(frame, node->down)) {
        handle_signed(node, frame, now_ms);
    }
}

static void scan(struct node *node, bool has_stalled, uint64_t now_ms) {
    size_t at = 0;
    while (at < node->held_length) {
        struct frame frame;
        const enum scan found = read_frame(&frame, node->held + at, node->held_length - at);
        if (found == INCOMPLETE && !has_stalled) break;
        if (found == SOUND) {
            node->wrong_crcs = 0;
            handle(node, &frame, now_ms);
        } else if (found == WRONG_CRC && ++node->wrong_crcs % 3 == 0 && node->phase != GREETING) {
            transmit(node, (struct head){SYNC_REQUEST, ++node->last_id, 0, 0, 0}, &EMPTY);
        }
        at += found == SOUND ? OVERHEAD_BYTES + frame.length : 1;
    }
    node->held_length -= at;
    memmove(node->held, node->held + at, node->held_length);
}

void node_start(struct node *node, uint64_t boot) {
    const uint64_t name = sign(ZERO_KEY, (const uint8_t *)node->name, strlen(node->name));
    node->last_id = derive(node->key, 5, name, boot) >> 1;
}

bool node_record(struct node *node, const struct payload *values, uint64_t now_ms) {
    for (struct slot *slot = node->slots; node->epoch_ms && slot < node->slots + SLOTS; slot++) {
        if (slot->is_held) continue;
        *slot = (struct slot){true, {STATUS, ++node->last_id, node->epoch_ms + now_ms, 3, 0}, 0, *values};
        return true;
    }
    return false;
}

void node_receive(struct node *node, const uint8_t *bytes, size_t length, uint64_t now_ms) {
    for (size_t i = 0; i < length; i++) {
        node->held[node->held_length++] = bytes[i];
        node->fed_ms = now_ms;
        scan(node, false, now_ms);
    }
}

void node_poll(struct node *node, uint64_t now_ms) {
    if (now_ms >= node->fed_ms + GAP_MS) scan(node, true, now_ms);
    if (now_ms >= node->ask_at_ms) ask(node, now_ms);
    for (struct slot *slot = node->slots; node->phase == OPEN && slot < node->slots + SLOTS; slot++) {
        if (!slot->is_held || now_ms < slot->due_ms) continue;
        transmit(node, slot->head, &slot->values);
        slot->due_ms = now_ms + doubled(RESEND_MS, slot->head.retries);
        if (slot->head.retries < 31) slot->head.retries++;
    }
}
