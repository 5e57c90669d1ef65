/* Each block of code exists twice, counting and recording, and a thread's meter chooses. */
#include "instrument.h"

#include "nudge.h"

#include <drbbdup.h>
#include <drmgr.h>
#include <drreg.h>
#include <drutil.h>
#include <drwrap.h>
#include <limits.h>
#include <sys/resource.h>
#include <sys/syscall.h>

enum { COUNTING, RECORDING };
/* A block may go on storing after the allowance has run out. It has at most 1,024 instructions. */
enum { BUFFER_BYTES = (QUANTUM + 4 * 1024) * sizeof(uint64_t), MOST_OPERANDS = 4 };

static struct instrument_hooks hooks;
static reg_id_t meter_segment;
static uint meter_offset;

#define METER(field)                                                      \
    opnd_create_far_base_disp(meter_segment, DR_REG_NULL, DR_REG_NULL, 0, \
                              (int)(meter_offset + offsetof(struct meter, field)), OPSZ_PTR)
#define INSERT(instruction) instrlist_meta_preinsert(block, where, instruction)

/* Kept, since asking for the segment's base takes a system call. */
static PER_THREAD struct meter *own_meter;

INTERNAL struct meter *this_meter(void)
{
    return own_meter;
}

static void flush_meter(struct meter *meter)
{
    if (meter->cursor > meter->buffer)
        hooks.store(meter->buffer, (size_t)(meter->cursor - meter->buffer));
    meter->cursor = meter->buffer;
}

INTERNAL void flush_accesses(void)
{
    flush_meter(this_meter());
}

static void refill(void)
{
    struct meter *meter = this_meter();
    flush_meter(meter);
    meter->recording = hooks.sample((uint64_t)(QUANTUM - meter->allowance));
    meter->allowance = QUANTUM;
}

/* `rep movs` or, with no source, `rep stos`. */
static void repeat(uintptr_t source, uintptr_t destination, size_t count, size_t element_bytes)
{
    enum { PIECE = 4 * COUNTED_BYTES };
    struct meter *meter = this_meter();
    size_t size = count * element_bytes;
    for (size_t done = 0; done < size; done += PIECE) {
        size_t piece = size - done < PIECE ? size - done : PIECE;
        if (meter->recording && source)
            *meter->cursor++ = access_word(source + done, piece, false);
        if (meter->recording)
            *meter->cursor++ = access_word(destination + done, piece, true);
        if ((meter->allowance -= (source ? 2 : 1) * PIECE / COUNTED_BYTES) < 0)
            refill();
    }
}

static bool is_repeated(instr_t *instruction)
{
    int opcode = instr_get_opcode(instruction);
    return opcode == OP_rep_movs || opcode == OP_rep_stos;
}

struct operands {
    size_t count;
    opnd_t places[MOST_OPERANDS];
    bool writes[MOST_OPERANDS];
};

/* An operand that is read and then written is one write. */
static void add_operand(struct operands *found, opnd_t operand, bool write)
{
    if (!opnd_is_memory_reference(operand) || opnd_is_vsib(operand))
        return;
    size_t index = 0;
    while (index < found->count && !opnd_same(found->places[index], operand))
        index++;
    if (index < MOST_OPERANDS) {
        found->places[index] = operand;
        found->writes[index] = write;
        found->count += index == found->count;
    }
}

static struct operands memory_operands(instr_t *instruction)
{
    struct operands found = {0};
    if (!instr_is_app(instruction) || is_repeated(instruction) || instr_is_prefetch(instruction))
        return found;
    for (int at = 0; instr_reads_memory(instruction) && at < instr_num_srcs(instruction); at++)
        add_operand(&found, instr_get_src(instruction, (uint)at), false);
    for (int at = 0; instr_writes_memory(instruction) && at < instr_num_dsts(instruction); at++)
        add_operand(&found, instr_get_dst(instruction, (uint)at), true);
    return found;
}

struct plan {
    int accesses;
    /* Where to count them: if possible, where the flags need no saving. */
    app_pc counted_at;
};

static struct plan plan_for(instrlist_t *block)
{
    struct plan plan = {0, NULL};
    for (instr_t *at = instrlist_first_app(block); at; at = instr_get_next_app(at)) {
        plan.accesses += (int)memory_operands(at).count;
        uint flags = instr_get_arith_flags(at, DR_QUERY_DEFAULT);
        if (!plan.counted_at && (flags & (EFLAGS_READ_6 | EFLAGS_WRITE_6)) == EFLAGS_WRITE_6)
            plan.counted_at = instr_get_app_pc(at);
    }
    if (!plan.counted_at)
        plan.counted_at = instr_get_app_pc(instrlist_first_app(block));
    return plan;
}

static uintptr_t choose_copies(void *copies, void *context, void *tag, instrlist_t *block,
                               bool *duplicate, bool *dynamic, void *unused)
{
    (void)context, (void)tag, (void)unused;
    *dynamic = false;
    *duplicate = plan_for(block).accesses > 0;
    if (*duplicate)
        drbbdup_register_case_encoding(copies, RECORDING);
    return COUNTING;
}

static void make_plan(void *context, void *tag, instrlist_t *block, void *unused, void **plan)
{
    (void)tag, (void)unused;
    *plan = dr_thread_alloc(context, sizeof(struct plan));
    *(struct plan *)*plan = plan_for(block);
}

static void drop_plan(void *context, void *unused, void *plan)
{
    (void)unused;
    dr_thread_free(context, plan, sizeof(struct plan));
}

static void require(bool condition, const char *what)
{
    if (!condition) {
        dr_fprintf(STDERR, "heapsmith: error: DynamoRIO could not %s\n", what);
        dr_abort();
    }
}

/* One for all blocks: a clean call in each would be most of their code. A block must then stay
 * where it was put, so DynamoRIO runs without traces. */
static app_pc refill_routine;

static void make_refill_routine(void)
{
    void *context = dr_get_current_drcontext();
    instrlist_t *block = instrlist_create(context);
    instr_t *where = INSTR_CREATE_jmp_ind(context, METER(resumption));
    instrlist_meta_append(block, where);
    dr_insert_clean_call(context, block, where, (void *)refill, false, 0);
    refill_routine = dr_nonheap_alloc(dr_page_size(), DR_MEMPROT_READ | DR_MEMPROT_WRITE);
    instrlist_encode(context, block, refill_routine, true);
    instrlist_clear_and_destroy(context, block);
    dr_memory_protect(refill_routine, dr_page_size(), DR_MEMPROT_READ | DR_MEMPROT_EXEC);
}

static void insert_count(void *context, instrlist_t *block, instr_t *where, int accesses)
{
    instr_t *done = INSTR_CREATE_label(context);
    require(drreg_reserve_aflags(context, block, where) == DRREG_SUCCESS, "save the flags");
    INSERT(INSTR_CREATE_sub(context, METER(allowance), OPND_CREATE_INT_32OR8(accesses)));
    INSERT(INSTR_CREATE_jcc(context, OP_jns, opnd_create_instr(done)));
    instrlist_insert_mov_instr_addr(context, done, NULL, METER(resumption), block, where, NULL,
                                    NULL);
    INSERT(INSTR_CREATE_jmp_ind(context, METER(refill_routine)));
    INSERT(done);
    drreg_unreserve_aflags(context, block, where);
}

static void insert_record(void *context, instrlist_t *block, instr_t *where, opnd_t place,
                          uint64_t word)
{
    reg_id_t address = DR_REG_NULL, cursor = DR_REG_NULL;
    require(drreg_reserve_register(context, block, where, NULL, &address) == DRREG_SUCCESS &&
                drreg_reserve_register(context, block, where, NULL, &cursor) == DRREG_SUCCESS,
            "free two registers");
    reg_id_t swap = DR_REG_NULL;
    drreg_restore_app_values(context, block, where, place, &swap);
    require(drutil_insert_get_mem_addr(context, block, where, place, address, cursor),
            "work out an address");
    opnd_t pointer = opnd_create_reg(cursor);
    INSERT(INSTR_CREATE_mov_ld(context, pointer, METER(cursor)));
    INSERT(INSTR_CREATE_mov_st(context, OPND_CREATE_MEM64(cursor, 0), opnd_create_reg(address)));
    INSERT(INSTR_CREATE_mov_st(context, OPND_CREATE_MEM16(cursor, ACCESS_SIZE_SHIFT / 8),
                               OPND_CREATE_INT16((short)(word >> ACCESS_SIZE_SHIFT))));
    INSERT(INSTR_CREATE_lea(context, pointer, OPND_CREATE_MEM_lea(cursor, DR_REG_NULL, 0, 8)));
    INSERT(INSTR_CREATE_mov_st(context, METER(cursor), pointer));
    drreg_unreserve_register(context, block, where, cursor);
    drreg_unreserve_register(context, block, where, address);
}

static void insert_repeat(void *context, instrlist_t *block, instr_t *instruction, instr_t *where)
{
    bool copies = instr_get_opcode(instruction) == OP_rep_movs;
    uint element_bytes = opnd_size_in_bytes(opnd_get_size(instr_get_dst(instruction, 0)));
    dr_insert_clean_call_ex(context, block, where, (void *)repeat, DR_CLEANCALL_READS_APP_CONTEXT,
                            4, copies ? opnd_create_reg(DR_REG_XSI) : OPND_CREATE_INTPTR(0),
                            opnd_create_reg(DR_REG_XDI), opnd_create_reg(DR_REG_XCX),
                            OPND_CREATE_INTPTR(element_bytes));
}

static dr_emit_flags_t instrument(void *context, void *tag, instrlist_t *block,
                                  instr_t *instruction, instr_t *where, bool for_trace,
                                  bool translating, uintptr_t copy, void *unused, void *planned,
                                  void *case_data)
{
    (void)unused, (void)case_data;
    dr_emit_flags_t flags =
        drwrap_invoke_insert(context, tag, block, instruction, where, for_trace, translating, NULL);
    if (!instr_is_app(instruction))
        return flags;
    const struct plan *plan = planned;
    if (plan->accesses && instr_get_app_pc(instruction) == plan->counted_at)
        insert_count(context, block, where, plan->accesses);
    if (is_repeated(instruction))
        insert_repeat(context, block, instruction, where);
    struct operands found = copy == RECORDING ? memory_operands(instruction) : (struct operands){0};
    for (size_t index = 0; index < found.count; index++) {
        size_t size = drutil_opnd_mem_size_in_bytes(found.places[index], instruction);
        insert_record(context, block, where, found.places[index],
                      access_word(0, size ? size : 1, found.writes[index]));
    }
    /* After this, another thread may free what this one has touched. */
    if (found.count && (instr_get_prefix_flag(instruction, PREFIX_LOCK) ||
                        instr_get_opcode(instruction) == OP_xchg))
        dr_insert_clean_call(context, block, where, (void *)flush_accesses, false, 0);
    return flags;
}

static int meter_field;

static void start_thread(void *context)
{
    struct meter *meter = own_meter =
        (struct meter *)((char *)dr_get_dr_segment_base(meter_segment) + meter_offset);
    uint64_t *buffer = dr_raw_mem_alloc(BUFFER_BYTES, DR_MEMPROT_READ | DR_MEMPROT_WRITE, NULL);
    require(buffer != NULL, "allocate a buffer");
    *meter = (struct meter){.cursor = buffer, .buffer = buffer, .refill_routine = refill_routine};
    drmgr_set_tls_field(context, meter_field, meter);
    refill();
}

/* At the end of the process, this runs on another thread than the meter's. */
static void end_thread(void *context)
{
    struct meter *meter = drmgr_get_tls_field(context, meter_field);
    flush_meter(meter);
    dr_raw_mem_free(meter->buffer, BUFFER_BYTES);
}

static bool wants_system_call(void *context, int number)
{
    (void)context, (void)number;
    return true;
}

/* DynamoRIO closes the range one by one, and never ends if that reaches the largest number. */
static void bound_close_range(void *context)
{
    enum { MOST_DESCRIPTORS = 1 << 20 }; /* fs.nr_open, unless it was raised */
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    unsigned bound =
        limit.rlim_max < MOST_DESCRIPTORS ? (unsigned)limit.rlim_max : MOST_DESCRIPTORS;
    unsigned first = (unsigned)dr_syscall_get_param(context, 0);
    if ((unsigned)dr_syscall_get_param(context, 1) > bound && first < INT_MAX)
        dr_syscall_set_param(context, 1, first > bound ? first : bound);
}

/* DynamoRIO stops a thread with SIGILL, and waits for ever if the program takes that as its own. */
static void spare_own_signals(void *context)
{
    uint64_t *wanted = (uint64_t *)dr_syscall_get_param(context, 0), set;
    if (!dr_safe_read(wanted, sizeof set, &set, NULL))
        return;
    set &= ~(1ull << (SIGILL - 1) | 1ull << (NUDGE - 1));
    dr_safe_write(wanted, sizeof set, &set, NULL);
}

static bool before_system_call(void *context, int number)
{
    if (number == SYS_close_range)
        bound_close_range(context);
    if (number == SYS_rt_sigtimedwait)
        spare_own_signals(context);
    flush_accesses();
    if (hooks.system_call)
        hooks.system_call();
    return true;
}

INTERNAL void instrument_start(struct instrument_hooks chosen)
{
    hooks = chosen;
    drwrap_set_global_flags(DRWRAP_INVERT_CONTROL | DRWRAP_NO_FRILLS | DRWRAP_FAST_CLEANCALLS);
    drreg_options_t registers = {.struct_size = sizeof registers, .num_spill_slots = 4};
    require(drmgr_init() && drreg_init(&registers) == DRREG_SUCCESS && drutil_init() &&
                drwrap_init() &&
                dr_raw_tls_calloc(&meter_segment, &meter_offset,
                                  sizeof(struct meter) / sizeof(void *), 0),
            "start its extensions");
    drbbdup_options_t copies = {.struct_size = sizeof copies,
                                .set_up_bb_dups = choose_copies,
                                .analyze_orig = make_plan,
                                .destroy_orig_analysis = drop_plan,
                                .instrument_instr_ex = instrument,
                                .runtime_case_opnd = METER(recording),
                                /* With 1 it dispatches by jrcxz, which is slower. */
                                .non_default_case_limit = 2,
                                .never_enable_dynamic_handling = true};
    require(drbbdup_init(&copies) == DRBBDUP_SUCCESS, "duplicate blocks");
    make_refill_routine();
    meter_field = drmgr_register_tls_field();
    drmgr_register_thread_init_event(start_thread);
    drmgr_register_thread_exit_event(end_thread);
    dr_register_filter_syscall_event(wants_system_call);
    drmgr_register_pre_syscall_event(before_system_call);
}
