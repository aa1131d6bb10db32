/* Go aborts the process if it cannot get memory or a thread's stack, as happens once a program has
 * used up its `ulimit -v`. The linker sends the runtime's requests here, where a reserve backs them. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>

#define PIECE ((size_t)2 << 20)
#define PIECES 80
#define THREAD_STACK ((size_t)1 << 20)

void *__real_mmap(void *, size_t, int, int, int, off_t);
void *__real_malloc(size_t);
int __real_pthread_attr_init(pthread_attr_t *);
int __real_pthread_create(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);

static char *reserve;
static atomic_int pieces_left;

/* Writable, so that it counts under `ulimit -d` too. It is never touched. */
void ndheap_hold_reserve(void) {
    reserve = __real_mmap(NULL, PIECES * PIECE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (reserve == MAP_FAILED) return;
    madvise(reserve, PIECES * PIECE, MADV_DONTFORK);
    pieces_left = PIECES;
}

static int release_piece(void) {
    int piece = --pieces_left;
    return piece >= 0 && !munmap(reserve + piece * PIECE, PIECE);
}

void *__wrap_mmap(void *hint, size_t size, int protection, int flags, int file, off_t offset) {
    void *result;
    while ((result = __real_mmap(hint, size, protection, flags, file, offset)) == MAP_FAILED && release_piece()) {}
    return result;
}

void *__wrap_malloc(size_t size) {
    void *result;
    while (!(result = __real_malloc(size)) && release_piece()) {}
    return result;
}

/* Goroutines have stacks of their own. At the size of `ulimit -s`, a few threads would use up the reserve. */
int __wrap_pthread_attr_init(pthread_attr_t *options) {
    int error = __real_pthread_attr_init(options);
    return error ? error : pthread_attr_setstacksize(options, THREAD_STACK);
}

int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *options, void *(*run)(void *), void *argument) {
    int error;
    while ((error = __real_pthread_create(thread, options, run, argument)) && release_piece()) {}
    return error;
}
