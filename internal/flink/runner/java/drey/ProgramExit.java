package drey;

import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.List;
import org.apache.flink.shaded.asm9.org.objectweb.asm.Handle;
import org.apache.flink.shaded.asm9.org.objectweb.asm.Opcodes;
import org.apache.flink.shaded.asm9.org.objectweb.asm.tree.AbstractInsnNode;
import org.apache.flink.shaded.asm9.org.objectweb.asm.tree.InsnNode;
import org.apache.flink.shaded.asm9.org.objectweb.asm.tree.InvokeDynamicInsnNode;
import org.apache.flink.shaded.asm9.org.objectweb.asm.tree.MethodInsnNode;
import org.apache.flink.shaded.asm9.org.objectweb.asm.tree.MethodNode;

/**
 * Terminates the user's main() at an exit call that would terminate the JobManager. Java 24 removed the security
 * manager, so the calls are replaced in the program's bytecode.
 */
public final class ProgramExit extends Error {
    private static final List<String> EXIT_METHODS = Arrays.asList(
            "java/lang/System.exit", "java/lang/Runtime.exit", "java/lang/Runtime.halt", "scala/sys/package$.exit");

    final int status;

    ProgramExit(int status, String message) {
        super(message);
        this.status = status;
    }

    /** Replaces System.exit. */
    public static void exit(int status) {
        ProgramExit exit = new ProgramExit(status, "main() exited with status " + status);
        Program.recordExit(exit);
        throw exit;
    }

    /** Replaces Runtime.exit and Runtime.halt. */
    public static void exit(Runtime receiver, int status) {
        exit(status);
    }

    /** Replaces Scala's sys.exit. */
    public static void exit(Object receiver, int status) {
        exit(status);
    }

    /** Returns the class file with its exit calls replaced, or null if it has none. */
    static byte[] replaceCalls(byte[] classFile) {
        String constants = new String(classFile, StandardCharsets.ISO_8859_1);
        if (!constants.contains("exit") && !constants.contains("halt")) {
            return null;
        }
        Bytecode bytecode = new Bytecode(classFile, 0);
        boolean replaced = false;
        for (MethodNode method : bytecode.node.methods) {
            for (AbstractInsnNode instruction : method.instructions.toArray()) {
                if (instruction instanceof MethodInsnNode) {
                    replaced |= replaceCall(method, (MethodInsnNode) instruction);
                } else if (instruction instanceof InvokeDynamicInsnNode) {
                    replaced |= replaceMethodReferences(((InvokeDynamicInsnNode) instruction).bsmArgs);
                }
            }
        }
        return replaced ? bytecode.toByteArray() : null;
    }

    static boolean isExit(String owner, String name) {
        return EXIT_METHODS.contains(owner + "." + name);
    }

    private static boolean replaceCall(MethodNode method, MethodInsnNode call) {
        if (!isExit(call.owner, call.name)) {
            return false;
        }
        if (call.desc.startsWith("()")) {
            method.instructions.insertBefore(call, new InsnNode(Opcodes.ICONST_0)); // sys.exit() means sys.exit(0).
            method.maxStack++;
        }
        if (!call.desc.endsWith("V")) {
            method.instructions.insert(call, new InsnNode(Opcodes.ACONST_NULL)); // sys.exit returns Nothing.
        }
        Handle replacement = getReplacement(call.owner);
        method.instructions.set(call,
                new MethodInsnNode(Opcodes.INVOKESTATIC, replacement.getOwner(), replacement.getName(), replacement.getDesc()));
        return true;
    }

    private static boolean replaceMethodReferences(Object[] bootstrapArguments) {
        boolean replaced = false;
        for (int i = 0; i < bootstrapArguments.length; i++) {
            Handle handle = bootstrapArguments[i] instanceof Handle ? (Handle) bootstrapArguments[i] : null;
            if (handle != null && handle.getOwner().startsWith("java/") && isExit(handle.getOwner(), handle.getName())) {
                bootstrapArguments[i] = getReplacement(handle.getOwner());
                replaced = true;
            }
        }
        return replaced;
    }

    /** A bound method reference must have the exact type of its receiver. */
    private static Handle getReplacement(String owner) {
        String receiver = owner.equals("java/lang/System") ? "" : owner.equals("java/lang/Runtime") ? "L" + owner + ";" : "Ljava/lang/Object;";
        return new Handle(Opcodes.H_INVOKESTATIC, "drey/ProgramExit", "exit", "(" + receiver + "I)V", false);
    }
}
