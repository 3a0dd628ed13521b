/* A node of docs/frames.md with no units. It keeps each reading until the edge has it, and executes a command once. */
#ifndef NODE_H
#define NODE_H

#include "frame.h"

enum { SLOTS = 16, PRIORITIES = 4 };
enum state { BUSY, STARTED, EXECUTED, FAILED, EXPIRED, NO_SUCH_UNIT };

struct slot {
    bool is_held;
    struct head head;
    uint64_t due_ms;
    struct payload values;
};

struct node {
    /* The program sets these, leaves the rest zero, and calls node_start. */
    const char *name;
    const char *const *words; /* Ended by NULL. */
    uint8_t key[KEY_BYTES];
    void (*send)(const uint8_t *frame, size_t length);
    /* The arguments are the items from `offset` on. It gives EXECUTED, FAILED or BUSY. */
    enum state (*execute)(uint8_t word, const struct frame *command, size_t offset);

    enum { GREETING, WELCOMED, OPEN } phase;
    uint8_t up[KEY_BYTES], down[KEY_BYTES];
    uint64_t last_id, asked_id, asked_ms, ask_at_ms, fed_ms;
    uint64_t epoch_ms; /* UTC at an uptime of zero, or zero until it is known. */
    unsigned unanswered, wrong_crcs;
    int64_t edge, memory, refusal, serials[PRIORITIES];
    enum state states[PRIORITIES];
    struct slot slots[SLOTS];
    uint8_t held[FRAME_BYTES_MAX];
    size_t held_length;
};

/* `boot` must differ at each start. */
void node_start(struct node *node, uint64_t boot);
/* False while the time is not known, or every slot is taken. */
bool node_record(struct node *node, const struct payload *values, uint64_t now_ms);
void node_receive(struct node *node, const uint8_t *bytes, size_t length, uint64_t now_ms);
/* Sends what is due. Call it every few milliseconds. */
void node_poll(struct node *node, uint64_t now_ms);

#endif
