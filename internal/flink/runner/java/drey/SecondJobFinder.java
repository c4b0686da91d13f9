package drey;

import java.io.IOException;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.HashMap;
import java.util.HashSet;
import java.util.Map;
import java.util.Set;
import java.util.regex.Pattern;
import org.apache.flink.shaded.asm9.org.objectweb.asm.tree.AbstractInsnNode;
import org.apache.flink.shaded.asm9.org.objectweb.asm.tree.LdcInsnNode;
import org.apache.flink.shaded.asm9.org.objectweb.asm.tree.LineNumberNode;
import org.apache.flink.shaded.asm9.org.objectweb.asm.tree.MethodInsnNode;
import org.apache.flink.shaded.asm9.org.objectweb.asm.tree.MethodNode;

/**
 * Finds a second job in a main() that is blocked on its first, without running more of it. It reports one only if every
 * control flow path that throws no exception submits it, so alternative branches are never mistaken for two jobs.
 */
final class SecondJobFinder {
    private static final int MAX_CALL_DEPTH = 3;
    private static final Pattern SUBMIT_METHOD = Pattern.compile(
            "org/apache/flink/.*(ExecutionEnvironment|StatementSet|TablePipeline|CompiledPlan|/Table)\\.execute(Async|Insert)?");
    private static final Pattern SUBMIT_STATEMENT = Pattern.compile("(?is)\\s*(INSERT|EXECUTE)\\s.*");

    private final ProgramClassLoader loader;
    private final Map<String, Bytecode> classes = new HashMap<>();
    private boolean mayExit;
    private String location;

    private SecondJobFinder(ProgramClassLoader loader) {
        this.loader = loader;
    }

    /** Returns where the second job is submitted, or null. The stack is that of the first job's submission. */
    static String findSecondJob(ProgramClassLoader loader, StackTraceElement[] stack) throws IOException {
        SecondJobFinder finder = new SecondJobFinder(loader);
        for (int i = 1; i < stack.length; i++) {
            if (!finder.mayReturn(stack[i], stack[i - 1].getMethodName())) {
                return finder.mayExit ? null : finder.location;
            }
        }
        return null;
    }

    /** Reports whether a stack frame can return without a job, once its call of calleeName has returned. */
    private boolean mayReturn(StackTraceElement frame, String calleeName) throws IOException {
        Bytecode owner = getBytecode(frame.getClassName());
        if (owner == null) {
            return true;
        }
        boolean hasCallSite = false;
        boolean mayReturn = false;
        for (MethodNode method : owner.node.methods) {
            for (AbstractInsnNode instruction : method.instructions) {
                boolean callsCallee = instruction instanceof MethodInsnNode && ((MethodInsnNode) instruction).name.equals(calleeName);
                if (callsCallee && method.name.equals(frame.getMethodName()) && getLine(instruction) == frame.getLineNumber()) {
                    hasCallSite = true;
                    mayReturn |= mayReturn(owner, instruction.getNext(), 0);
                }
            }
        }
        return mayReturn || !hasCallSite;
    }

    private boolean mayReturn(Bytecode owner, AbstractInsnNode start, int depth) throws IOException {
        boolean mayReturn = false;
        Set<AbstractInsnNode> visited = new HashSet<>();
        Deque<AbstractInsnNode> pending = new ArrayDeque<>();
        pending.add(start);
        while (!pending.isEmpty()) {
            AbstractInsnNode instruction = pending.remove();
            if (!visited.add(instruction)) {
                continue;
            }
            mayReturn |= Bytecode.isReturn(instruction);
            if (!(instruction instanceof MethodInsnNode) || mayCallReturn(owner, (MethodInsnNode) instruction, depth)) {
                pending.addAll(Bytecode.listSuccessors(instruction));
            }
        }
        return mayReturn;
    }

    private boolean mayCallReturn(Bytecode caller, MethodInsnNode call, int depth) throws IOException {
        if (ProgramExit.isExit(call.owner, call.name)) {
            mayExit = true;
            return false;
        }
        if (isSubmission(call)) {
            location = caller.node.sourceFile + ":" + getLine(call);
            return false;
        }
        Bytecode owner = depth < MAX_CALL_DEPTH ? getBytecode(call.owner.replace('/', '.')) : null;
        if (owner == null) {
            return true;
        }
        for (MethodNode method : owner.node.methods) {
            if (method.name.equals(call.name) && method.desc.equals(call.desc) && method.instructions.size() > 0) {
                String earlierLocation = location;
                boolean mayReturn = mayReturn(owner, method.instructions.getFirst(), depth + 1);
                // A method that only throws may be overridden, so it counts as returning.
                return mayReturn || location == earlierLocation;
            }
        }
        return true;
    }

    private static boolean isSubmission(MethodInsnNode call) {
        AbstractInsnNode argument = call.getPrevious();
        while (argument != null && argument.getOpcode() < 0) {
            argument = argument.getPrevious();
        }
        boolean isExecuteSql = call.name.equals("executeSql") && call.owner.startsWith("org/apache/flink/");
        boolean isSubmitStatement = argument instanceof LdcInsnNode && SUBMIT_STATEMENT.matcher(((LdcInsnNode) argument).cst.toString()).matches();
        return SUBMIT_METHOD.matcher(call.owner + "." + call.name).matches() || isExecuteSql && isSubmitStatement;
    }

    /** Returns -1 without debug information, as a stack frame does. */
    private static int getLine(AbstractInsnNode instruction) {
        while (instruction != null && !(instruction instanceof LineNumberNode)) {
            instruction = instruction.getPrevious();
        }
        return instruction == null ? -1 : ((LineNumberNode) instruction).line;
    }

    /** Returns null for Flink's classes, even if the program bundles them. */
    private Bytecode getBytecode(String name) throws IOException {
        if (!classes.containsKey(name)) {
            classes.put(name, name.startsWith("org.apache.flink.") ? null : loader.readBytecode(name));
        }
        return classes.get(name);
    }
}
