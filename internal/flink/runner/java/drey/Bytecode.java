package drey;

import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.net.URL;
import java.net.URLConnection;
import java.util.ArrayList;
import java.util.List;
import org.apache.flink.shaded.asm9.org.objectweb.asm.ClassReader;
import org.apache.flink.shaded.asm9.org.objectweb.asm.ClassWriter;
import org.apache.flink.shaded.asm9.org.objectweb.asm.Opcodes;
import org.apache.flink.shaded.asm9.org.objectweb.asm.tree.AbstractInsnNode;
import org.apache.flink.shaded.asm9.org.objectweb.asm.tree.ClassNode;
import org.apache.flink.shaded.asm9.org.objectweb.asm.tree.JumpInsnNode;
import org.apache.flink.shaded.asm9.org.objectweb.asm.tree.LookupSwitchInsnNode;
import org.apache.flink.shaded.asm9.org.objectweb.asm.tree.TableSwitchInsnNode;
import org.apache.flink.util.IOUtils;

/** A class file of the user's program, parsed with the ASM that Flink bundles. */
final class Bytecode {
    private static final int MAJOR_VERSION_OFFSET = 7;

    final ClassNode node = new ClassNode();
    private final ClassReader reader;

    /** parsingOptions are those of ClassReader.accept. */
    Bytecode(byte[] classFile, int parsingOptions) {
        // ASM rejects a version that is newer than itself, although the instruction set is the same.
        byte[] patched = classFile.clone();
        patched[MAJOR_VERSION_OFFSET] = Opcodes.V17;
        reader = new ClassReader(patched);
        reader.accept(node, parsingOptions);
        node.version = node.version & ~0xff | classFile[MAJOR_VERSION_OFFSET] & 0xff;
    }

    static byte[] readClassFile(URL url) throws IOException {
        URLConnection connection = url.openConnection();
        connection.setUseCaches(false); // A cached jar would stay open until the session terminates.
        try (InputStream in = connection.getInputStream()) {
            return readAll(in);
        }
    }

    static byte[] readAll(InputStream in) throws IOException {
        ByteArrayOutputStream content = new ByteArrayOutputStream();
        IOUtils.copyBytes(in, content, false);
        return content.toByteArray();
    }

    /** Returns the instructions that may run after instruction, if it throws no exception. */
    static List<AbstractInsnNode> listSuccessors(AbstractInsnNode instruction) {
        int opcode = instruction.getOpcode();
        List<AbstractInsnNode> successors = new ArrayList<>();
        if (instruction instanceof TableSwitchInsnNode) {
            successors.addAll(((TableSwitchInsnNode) instruction).labels);
            successors.add(((TableSwitchInsnNode) instruction).dflt);
        } else if (instruction instanceof LookupSwitchInsnNode) {
            successors.addAll(((LookupSwitchInsnNode) instruction).labels);
            successors.add(((LookupSwitchInsnNode) instruction).dflt);
        } else if (instruction instanceof JumpInsnNode) {
            successors.add(((JumpInsnNode) instruction).label);
            if (opcode != Opcodes.GOTO) {
                successors.add(instruction.getNext());
            }
        } else if (opcode != Opcodes.ATHROW && !isReturn(instruction)) {
            successors.add(instruction.getNext());
        }
        return successors;
    }

    static boolean isReturn(AbstractInsnNode instruction) {
        return instruction.getOpcode() >= Opcodes.IRETURN && instruction.getOpcode() <= Opcodes.RETURN;
    }

    byte[] toByteArray() {
        ClassWriter writer = new ClassWriter(reader, 0);
        node.accept(writer);
        return writer.toByteArray();
    }
}
