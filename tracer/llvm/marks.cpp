// Marks the calls that a design's groups are told apart by. For as long as one lasts, its mark is
// shifted into a variable that the allocator reads. synth/c/core/marks.h is the other end.
#include "marks.hpp"

#include <cstdlib>
#include <fstream>
#include <llvm/IR/DebugInfoMetadata.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/Module.h>
#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Support/Path.h>

#include <map>

using namespace llvm;

namespace
{

constexpr unsigned MARK_BITS = 10;
constexpr char VARIABLE[] = "heapsmith_marks";

struct Mark {
    unsigned number;
    std::string file, function;
};

struct Marks {
    bool is_per_thread = false;
    std::multimap<unsigned, Mark> by_line;
};

// Returns what is wrong with the text, or nothing.
std::string parse(StringRef text, Marks &marks)
{
    text.consume_front("\xEF\xBB\xBF");
    auto [first, rest] = text.ltrim().split('\n');
    StringRef heading = first.rtrim();
    marks.is_per_thread = heading == "heapsmith marks 1 per-thread";
    if (!marks.is_per_thread && heading != "heapsmith marks 1 global")
        return "it is not a heapsmith_marks.txt from `heapsmith synth`";
    SmallVector<StringRef> lines;
    rest.split(lines, '\n');
    for (StringRef line : lines) {
        SmallVector<StringRef> fields;
        line.trim().split(fields, '\t');
        unsigned number, source_line;
        if (line.trim().empty())
            continue;
        if (fields.size() != 4 || fields[0].getAsInteger(10, number) || number >> MARK_BITS ||
            fields[2].getAsInteger(10, source_line))
            return "this is not a mark, a file, a line and a function: " + line.trim().str();
        marks.by_line.insert({source_line, {number, fields[1].str(), fields[3].str()}});
    }
    return "";
}

// 0 for none. A trace has a function's name with its namespace and parameters, and may spell
// template arguments otherwise.
unsigned mark_of(const CallBase &call, const Marks &marks)
{
    const DILocation *place = call.getDebugLoc();
    if (!place || isa<IntrinsicInst>(call) || call.isInlineAsm() || call.isMustTailCall())
        return 0;
    StringRef name = place->getScope()->getSubprogram()->getName().split('<').first;
    for (auto &[line, mark] : make_range(marks.by_line.equal_range(place->getLine()))) {
        if (mark.file == sys::path::filename(place->getFilename()) &&
            StringRef(mark.function).contains(name))
            return mark.number;
    }
    return 0;
}

// The definition is weak, so that the program links and runs with any allocator.
GlobalVariable *variable_in(Module &module, bool is_per_thread)
{
    if (GlobalVariable *known = module.getNamedGlobal(VARIABLE))
        return known;
    Type *word = Type::getInt64Ty(module.getContext());
    // A freestanding allocator is always linked in. A definition here could be made local to one of
    // Unikraft's libraries, and the allocator would then see no mark.
    if (!is_per_thread)
        return new GlobalVariable(module, word, false, GlobalValue::ExternalLinkage, nullptr,
                                  VARIABLE);
    return new GlobalVariable(module, word, false, GlobalValue::WeakAnyLinkage,
                              ConstantInt::get(word, 0), VARIABLE, nullptr,
                              GlobalValue::InitialExecTLSModel);
}

// The stores are volatile, since the optimiser takes malloc to read no variable.
// Returns whether it has marked any.
bool mark_calls(Function &function, const Marks &marks)
{
    SmallVector<std::pair<CallBase *, unsigned>> marked;
    SmallVector<Instruction *> resumptions;
    for (Instruction &instruction : instructions(function)) {
        auto *call = dyn_cast<CallBase>(&instruction);
        unsigned mark = call ? mark_of(*call, marks) : 0;
        if (mark)
            marked.push_back({call, mark});
        // An exception or a longjmp leaves marked calls without returning from them.
        bool resumes = mark || isa<LandingPadInst>(instruction) ||
                       (call && call->hasFnAttr(Attribute::ReturnsTwice));
        if (auto *invoke = dyn_cast<InvokeInst>(&instruction); invoke && resumes)
            resumptions.push_back(&*invoke->getNormalDest()->getFirstInsertionPt());
        else if (resumes)
            resumptions.push_back(instruction.getNextNode());
    }
    if (resumptions.empty())
        return false;
    GlobalVariable *variable = variable_in(*function.getParent(), marks.is_per_thread);
    IRBuilder<> builder(&*function.getEntryBlock().getFirstInsertionPt());
    Value *outer = builder.CreateLoad(builder.getInt64Ty(), variable);
    for (Instruction *next : resumptions) {
        builder.SetInsertPoint(next);
        builder.CreateStore(outer, variable, true);
    }
    for (auto [call, mark] : marked) {
        builder.SetInsertPoint(call);
        Value *inner = builder.CreateOr(builder.CreateShl(outer, MARK_BITS), mark);
        builder.CreateStore(inner, variable, true);
    }
    return !marked.empty();
}

struct MarkCalls : PassInfoMixin<MarkCalls> {
    std::string path;

    PreservedAnalyses run(Module &module, ModuleAnalysisManager &)
    {
        Marks marks;
        auto file = MemoryBuffer::getFile(path);
        std::string fault = file ? parse((*file)->getBuffer(), marks) : file.getError().message();
        if (!fault.empty())
            module.getContext().emitError("cannot use the marks " + path + ": " + fault);
        if (!fault.empty() || marks.by_line.empty())
            return PreservedAnalyses::all();
        bool has_marked = false;
        for (Function &function : module)
            has_marked |= mark_calls(function, marks);
        // `heapsmith tune` stops unless this file appears.
        if (const char *receipt = std::getenv("HEAPSMITH_MARKS_RECEIPT"); receipt && has_marked)
            std::ofstream{receipt};
        return PreservedAnalyses::none();
    }

    static bool isRequired()
    {
        return true;
    }
};

} // namespace

void register_marking(PassBuilder &passes, const char *path)
{
    passes.registerPipelineStartEPCallback([path](ModulePassManager &manager, auto...) {
        manager.addPass(MarkCalls{{}, path});
    });
}
