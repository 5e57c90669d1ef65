// Reports a program's memory accesses to the recorder. It runs last, on optimised code.
//
// Code is cut into stretches that end at a call, an atomic operation or a branch. Each subtracts
// its accesses from the thread's allowance, and reports them only if that runs out, which it does
// at every stretch while a window is open. With no recorder loaded, the allowance is endless.
#include "../c/hooks/llvm_hooks.h"
#include "marks.hpp"

#include <llvm/ADT/StringMap.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/MDBuilder.h>
#include <llvm/IR/Module.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>

// Headers of several versions can be on the path, so the version decides and not the file's presence.
#include <llvm/Config/llvm-config.h>
#if LLVM_VERSION_MAJOR >= 22
#include <llvm/Plugins/PassPlugin.h>
#else
#include <llvm/Passes/PassPlugin.h>
#endif

using namespace llvm;

namespace
{

// These follow c/protocol.h.
constexpr unsigned SIZE_SHIFT = 48, WRITE_SHIFT = 63, LARGEST_ACCESS = 1 << 14, COUNTED_BYTES = 64;
// A stretch keeps its addresses in registers until its end.
constexpr size_t LONGEST_STRETCH = 9;

struct Access {
    Value *pointer;
    uint64_t size;
    bool write;
    // For one lane of a vector operation, which happens only if the mask says so.
    Value *mask = nullptr;
    unsigned lane = 0;
};

struct LibraryCall {
    int effect = -1;
    // Which argument is the limit in bytes, or 0 for none.
    unsigned limit = 0;
};

const StringMap<LibraryCall> LIBRARY_CALLS = {
    {"memcpy", {EFFECT_COPY, 2}},
    {"memmove", {EFFECT_COPY, 2}},
    {"mempcpy", {EFFECT_COPY, 2}},
    {"memset", {EFFECT_FILL, 2}},
    {"memcmp", {EFFECT_COMPARE, 2}},
    {"bcmp", {EFFECT_COMPARE, 2}},
    {"memchr", {EFFECT_FIND, 2}},
    {"strlen", {EFFECT_READ_STRING, 0}},
    {"strrchr", {EFFECT_READ_STRING, 0}},
    {"strdup", {EFFECT_READ_STRING, 0}},
    {"strnlen", {EFFECT_READ_STRING, 1}},
    {"strndup", {EFFECT_READ_STRING, 1}},
    {"strcpy", {EFFECT_COPY_STRING, 0}},
    {"stpcpy", {EFFECT_COPY_STRING, 0}},
    {"strncpy", {EFFECT_PAD_STRING, 2}},
    {"stpncpy", {EFFECT_PAD_STRING, 2}},
    {"strcat", {EFFECT_APPEND_STRING, 0}},
    {"strncat", {EFFECT_APPEND_STRING, 2}},
    {"strcmp", {EFFECT_COMPARE_STRINGS, 0}},
    {"strncmp", {EFFECT_COMPARE_STRINGS, 2}},
    {"strcasecmp", {EFFECT_COMPARE_CASELESS, 0}},
    {"strncasecmp", {EFFECT_COMPARE_CASELESS, 2}},
    {"strchr", {EFFECT_FIND_IN_STRING, 0}},
    {"strchrnul", {EFFECT_FIND_IN_STRING, 0}},
};

struct Stretch {
    SmallVector<Access, LONGEST_STRETCH> accesses;
    Instruction *end = nullptr;
    LibraryCall library;
};

LibraryCall library_call(const CallBase &call)
{
    if (isa<MemIntrinsic>(call))
        return {isa<MemSetInst>(call) ? EFFECT_FILL : EFFECT_COPY, 2};
    // A definition in this file is instrumented itself.
    const Function *callee = call.getCalledFunction();
    StringRef name = callee && callee->isDeclaration() ? callee->getName() : "";
    if (name.consume_back("_chk"))
        name.consume_front("__");
    LibraryCall found = LIBRARY_CALLS.lookup(name);
    // A configure script may declare these with any type.
    auto is_scalar = [](const Use &argument) { return argument->getType()->isIntOrPtrTy(); };
    unsigned last = std::max(found.limit, found.effect == EFFECT_READ_STRING ? 0u : 1u);
    return call.arg_size() > last && all_of(call.args(), is_scalar) ? found : LibraryCall{};
}

void add_accesses(Instruction &instruction, Stretch &stretch)
{
    const DataLayout &layout = instruction.getModule()->getDataLayout();
    auto add = [&](Value *pointer, Type *type, bool write, Value *mask = nullptr) {
        if (pointer->getType()->getPointerAddressSpace() != 0 || isa<ScalableVectorType>(type))
            return;
        unsigned lanes = mask ? cast<FixedVectorType>(type)->getNumElements() : 1;
        uint64_t size = layout.getTypeStoreSize(mask ? type->getScalarType() : type);
        for (unsigned lane = 0; lane < lanes && size; lane++)
            stretch.accesses.push_back(
                {pointer, std::min<uint64_t>(size, LARGEST_ACCESS), write, mask, lane});
    };
    if (auto *load = dyn_cast<LoadInst>(&instruction)) {
        add(load->getPointerOperand(), load->getType(), false);
    } else if (auto *store = dyn_cast<StoreInst>(&instruction)) {
        add(store->getPointerOperand(), store->getValueOperand()->getType(), true);
    } else if (isa<AtomicRMWInst, AtomicCmpXchgInst>(instruction)) {
        add(instruction.getOperand(0), instruction.getOperand(1)->getType(), true);
    } else if (auto *call = dyn_cast<CallBase>(&instruction)) {
        Intrinsic::ID id = call->getIntrinsicID();
        auto from_end = [&](unsigned back) { return call->getArgOperand(call->arg_size() - back); };
        if (id == Intrinsic::masked_load || id == Intrinsic::masked_gather)
            add(call->getArgOperand(0), call->getType(), false, from_end(2));
        if (id == Intrinsic::masked_store || id == Intrinsic::masked_scatter)
            add(call->getArgOperand(1), call->getArgOperand(0)->getType(), true, from_end(1));
        for (unsigned index = 0; index < call->arg_size(); index++) {
            if (call->isByValArgument(index))
                add(call->getArgOperand(index), call->getParamByValType(index), false);
        }
    }
}

std::vector<Stretch> find_stretches(Function &function)
{
    std::vector<Stretch> stretches;
    Stretch stretch;
    auto is_idle = [&] { return stretch.accesses.empty() && stretch.library.effect < 0; };
    for (BasicBlock &block : function) {
        for (Instruction &instruction : block) {
            add_accesses(instruction, stretch);
            auto *call = dyn_cast<CallBase>(&instruction);
            stretch.library = call ? library_call(*call) : LibraryCall{};
            // After any of these, an object may be freed, by this thread or another.
            bool ends = (call && !isa<IntrinsicInst>(call)) || instruction.isAtomic() ||
                        instruction.isTerminator() || stretch.library.effect >= 0 ||
                        stretch.accesses.size() >= LONGEST_STRETCH;
            if (ends && !is_idle()) {
                stretch.end = &instruction;
                stretches.push_back(std::exchange(stretch, {}));
            }
        }
    }
    return stretches;
}

class Instrumenter
{
  public:
    explicit Instrumenter(Module &module)
        : module(module), builder(module.getContext()), word(builder.getInt64Ty())
    {
        // One for each executable or library, so that nothing need be linked in.
        allowance = new GlobalVariable(module, word, false, GlobalValue::LinkOnceODRLinkage,
                                       builder.getInt64(0), "heapsmith.allowance", nullptr,
                                       GlobalValue::GeneralDynamicTLSModel);
        share(*allowance);
    }

    void instrument(const Stretch &stretch)
    {
        builder.SetInsertPoint(stretch.end);
        Value *left = builder.CreateSub(builder.CreateLoad(word, allowance), count(stretch));
        builder.CreateStore(left, allowance);
        enter_if_negative(left);
        call_rarely(refill(), {left});
        enter_if_negative(builder.CreateLoad(word, allowance));
        builder.CreateStore(builder.getInt64(0), allowance);

        SmallVector<Value *> words;
        for (const Access &access : stretch.accesses)
            words.push_back(encode(access));
        words.resize(alignTo(words.size(), 3), builder.getInt64(0));
        for (size_t at = 0; at < words.size(); at += 3)
            call_rarely(relay("accesses", 3), {words[at], words[at + 1], words[at + 2]});
        if (stretch.library.effect >= 0)
            call_rarely(relay("library", 4),
                        {builder.getInt64(stretch.library.effect), argument(stretch, 0),
                         argument(stretch, 1), limit(stretch)});
    }

  private:
    Module &module;
    IRBuilder<> builder;
    Type *word;
    GlobalVariable *allowance;

    void share(GlobalObject &object)
    {
        object.setVisibility(GlobalValue::HiddenVisibility);
        object.setComdat(module.getOrInsertComdat(object.getName()));
    }

    Value *as_word(Value *value)
    {
        return value->getType()->isPointerTy() ? builder.CreatePtrToInt(value, word)
                                               : builder.CreateZExtOrTrunc(value, word);
    }

    Value *argument(const Stretch &stretch, unsigned index)
    {
        auto *call = cast<CallBase>(stretch.end);
        return index < call->arg_size() ? as_word(call->getArgOperand(index)) : builder.getInt64(0);
    }

    Value *limit(const Stretch &stretch)
    {
        unsigned index = stretch.library.limit;
        return index ? argument(stretch, index) : builder.getInt64(INT64_MAX);
    }

    // How many accesses the trace would get. A search or a string is taken to be short.
    Value *count(const Stretch &stretch)
    {
        int effect = stretch.library.effect;
        bool has_one_range = effect == EFFECT_FILL || effect == EFFECT_FIND ||
                             effect == EFFECT_READ_STRING || effect == EFFECT_FIND_IN_STRING;
        unsigned ranges = effect < 0 ? 0 : has_one_range ? 1 : 2;
        Value *fixed = builder.getInt64(stretch.accesses.size() + ranges);
        if (effect != EFFECT_COPY && effect != EFFECT_FILL)
            return fixed;
        Value *pieces =
            builder.CreateUDiv(limit(stretch), builder.getInt64(COUNTED_BYTES / ranges));
        return builder.CreateAdd(fixed, pieces);
    }

    Value *encode(const Access &access)
    {
        bool is_scattered = access.pointer->getType()->isVectorTy();
        Value *address = is_scattered
                             ? as_word(builder.CreateExtractElement(access.pointer, access.lane))
                             : builder.CreateAdd(as_word(access.pointer),
                                                 builder.getInt64(access.lane * access.size));
        Value *encoded = builder.CreateOr(address, access.size << SIZE_SHIFT |
                                                       uint64_t{access.write} << WRITE_SHIFT);
        if (!access.mask)
            return encoded;
        return builder.CreateSelect(builder.CreateExtractElement(access.mask, access.lane), encoded,
                                    builder.getInt64(0));
    }

    void enter_if_negative(Value *number)
    {
        MDNode *rarely = MDBuilder(module.getContext()).createBranchWeights(1, 1000);
        Value *is_negative = builder.CreateICmpSLT(number, builder.getInt64(0));
        builder.SetInsertPoint(
            SplitBlockAndInsertIfThen(is_negative, &*builder.GetInsertPoint(), false, rarely));
    }

    void call_rarely(Function *function, ArrayRef<Value *> arguments)
    {
        builder.CreateCall(function, arguments)->setCallingConv(function->getCallingConv());
    }

    // A local function around one of the recorder's, with a convention that spares the caller's
    // registers. `define` gets a builder for its body, the recorder's function, and the arguments.
    template <typename Define>
    Function *wrap(const std::string &hook, Type *result, unsigned count, Define define)
    {
        if (Function *known = module.getFunction("heapsmith." + hook))
            return known;
        SmallVector<Type *> parameters(count, word);
        Function *target =
            Function::Create(FunctionType::get(result, parameters, false),
                             GlobalValue::ExternalWeakLinkage, "heapsmith_" + hook + "_1", module);
        Function *wrapper =
            Function::Create(FunctionType::get(builder.getVoidTy(), parameters, false),
                             GlobalValue::LinkOnceODRLinkage, "heapsmith." + hook, module);
        share(*wrapper);
        // Through the global offset table, where even a fixed-address program finds a weak symbol.
        target->addFnAttr(Attribute::NonLazyBind);
        wrapper->setCallingConv(CallingConv::PreserveMost);
        wrapper->addFnAttr(Attribute::NoInline);
        wrapper->addFnAttr(Attribute::NoUnwind);
        IRBuilder<> body(BasicBlock::Create(module.getContext(), "", wrapper));
        SmallVector<Value *> arguments(make_pointer_range(wrapper->args()));
        define(body, target, arguments);
        return wrapper;
    }

    Function *relay(const std::string &hook, unsigned count)
    {
        auto define = [&](IRBuilder<> &body, Function *target, ArrayRef<Value *> arguments) {
            body.CreateCall(target, arguments);
            body.CreateRetVoid();
        };
        return wrap(hook, builder.getVoidTy(), count, define);
    }

    // Leaves the recorder's answer as the allowance.
    Function *refill()
    {
        auto define = [&](IRBuilder<> &body, Function *target, ArrayRef<Value *> arguments) {
            body.CreateStore(body.getInt64(INT64_MAX / 2), allowance);
            Value *is_loaded = body.CreateIsNotNull(target);
            body.SetInsertPoint(SplitBlockAndInsertIfThen(is_loaded, body.CreateRetVoid(), false));
            body.CreateStore(body.CreateCall(target, arguments), allowance);
        };
        return wrap("refill", word, 1, define);
    }
};

struct ReportAccesses : PassInfoMixin<ReportAccesses> {
    PreservedAnalyses run(Module &module, ModuleAnalysisManager &)
    {
        if (module.getNamedGlobal("heapsmith.allowance"))
            return PreservedAnalyses::all();
        // A resolver runs before thread-local storage exists.
        SmallPtrSet<const Function *, 4> resolvers;
        for (GlobalIFunc &indirect : module.ifuncs())
            resolvers.insert(indirect.getResolverFunction());
        std::vector<Stretch> stretches;
        for (Function &function : module) {
            if (!function.hasFnAttribute(Attribute::Naked) && !resolvers.count(&function))
                append_range(stretches, find_stretches(function));
        }
        Instrumenter instrumenter(module);
        for (const Stretch &stretch : stretches)
            instrumenter.instrument(stretch);
        return PreservedAnalyses::none();
    }

    static bool isRequired()
    {
        return true;
    }
};

} // namespace

extern "C" PassPluginLibraryInfo llvmGetPassPluginInfo()
{
    return {LLVM_PLUGIN_API_VERSION, "heapsmith", "1", [](PassBuilder &passes) {
                if (const char *path = getenv("HEAPSMITH_MARKS"))
                    return register_marking(passes, path);
                passes.registerOptimizerLastEPCallback(
                    [](ModulePassManager &manager, auto...) { manager.addPass(ReportAccesses()); });
            }};
}
