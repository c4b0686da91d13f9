package drey;

import java.lang.instrument.ClassFileTransformer;
import java.lang.instrument.UnmodifiableClassException;
import java.security.ProtectionDomain;
import java.util.function.UnaryOperator;
import org.apache.flink.shaded.asm9.org.objectweb.asm.ClassReader;
import org.apache.flink.shaded.asm9.org.objectweb.asm.ClassVisitor;
import org.apache.flink.shaded.asm9.org.objectweb.asm.ClassWriter;

/** Rewrites one of Flink's classes. The JVM verifies the result, and keeps the original after any failure. */
final class ClassPatcher implements ClassFileTransformer {
    private final Class<?> target;
    private final UnaryOperator<ClassVisitor> createVisitor;

    private ClassPatcher(Class<?> target, UnaryOperator<ClassVisitor> createVisitor) {
        this.target = target;
        this.createVisitor = createVisitor;
    }

    /** Rewrites the first of classNames that exists. createVisitor wraps the visitor that writes the class. */
    static void patchClass(UnaryOperator<ClassVisitor> createVisitor, String... classNames) {
        for (String name : classNames) {
            try {
                new ClassPatcher(Class.forName(name, false, ClassLoader.getSystemClassLoader()), createVisitor).retransformTarget();
                return;
            } catch (ClassNotFoundException e) {
                // Another version of Flink has this name.
            } catch (Exception | LinkageError e) {
                System.err.println("drey: " + name + " runs unchanged, since it cannot be patched: " + e);
            }
        }
    }

    private void retransformTarget() throws UnmodifiableClassException {
        StateAgent.instrumentation.addTransformer(this, true);
        try {
            StateAgent.instrumentation.retransformClasses(target);
        } finally {
            // A registered transformer would slow down the loading of every other class.
            StateAgent.instrumentation.removeTransformer(this);
        }
    }

    @Override
    public byte[] transform(ClassLoader loader, String name, Class<?> redefined, ProtectionDomain domain, byte[] bytes) {
        if (redefined != target) {
            return null;
        }
        ClassWriter writer = new ClassWriter(ClassWriter.COMPUTE_MAXS);
        new ClassReader(bytes).accept(createVisitor.apply(writer), 0);
        return writer.toByteArray();
    }
}
