/* What the hook and a Go runtime share. heap/shared.go explains the fields. */
#ifndef NDHEAP_ABI_H
#define NDHEAP_ABI_H

#include <stdint.h>

#define NDHEAP_ABI_VERSION 1

#define NDHEAP_ALIGNMENT 64
#define NDHEAP_MAX_LISTED (1 << 20)
#define NDHEAP_CLASSES 97
#define NDHEAP_LIST_SLOTS 64
#define NDHEAP_PAGE_BITS 12
#define NDHEAP_LEAF_BITS 30
#define NDHEAP_ADDRESS_BITS 48

typedef struct {
    uint64_t size;
    uint32_t span;
    uint16_t generation;
    uint8_t size_class;
} ndheap_entry;

typedef struct {
    uint32_t count, capacity;
    uint64_t size;
} ndheap_list;

typedef struct {
    uint64_t outstanding, listed, list_budget, list_limit, list_hits, list_peak;
    uint32_t has_events;
    uint16_t generation;
    uint8_t class_of[NDHEAP_MAX_LISTED / NDHEAP_ALIGNMENT + 1];
    ndheap_list lists[NDHEAP_CLASSES];
    void *blocks[NDHEAP_CLASSES][NDHEAP_LIST_SLOTS];
    /* The rest outlives a fork. */
    uint64_t settings[4];
    ndheap_entry *leaves[1 << (NDHEAP_ADDRESS_BITS - NDHEAP_LEAF_BITS)];
} ndheap_shared;

enum { NDHEAP_ZERO = 1, NDHEAP_LISTS_LOCKED = 2 };

/* An address of 0 means failure. `release` and `flush` need the lists' lock. */
typedef struct {
    uintptr_t (*allocate)(uintptr_t size, int flags);
    uintptr_t (*resize)(uintptr_t address, uintptr_t size);
    void (*release)(uintptr_t address);
    void (*flush)(void);
    void (*before_fork)(void);
} ndheap_functions;

/* Starts the heap and fills `functions`. Returns NULL, or a message from malloc. */
typedef char *ndheap_attach_function(int version, ndheap_shared *, ndheap_functions *, int huge_pages);

#endif
