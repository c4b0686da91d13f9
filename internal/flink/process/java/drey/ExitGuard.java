package drey;

import static java.lang.constant.ConstantDescs.CD_Class;
import static java.lang.constant.ConstantDescs.CD_Object;
import static java.lang.constant.ConstantDescs.CD_String;
import static java.lang.constant.ConstantDescs.CD_int;
import static java.lang.constant.ConstantDescs.CD_void;

import java.lang.classfile.ClassFile;
import java.lang.classfile.ClassTransform;
import java.lang.classfile.CodeBuilder;
import java.lang.classfile.CodeElement;
import java.lang.classfile.CodeTransform;
import java.lang.constant.ClassDesc;
import java.lang.constant.MethodTypeDesc;
import java.lang.instrument.ClassFileTransformer;
import java.lang.instrument.Instrumentation;
import java.lang.instrument.UnmodifiableClassException;
import java.security.ProtectionDomain;
import java.util.function.IntConsumer;

/**
 * A Java agent that makes Runtime.exit and Runtime.halt throw when a job's code calls them, so that one job cannot end a
 * session. It replaces cluster.intercept-user-system-exit, which needs the security manager that Java 24 removed.
 */
public final class ExitGuard implements IntConsumer, ClassFileTransformer, CodeTransform {
    public static void premain(String options, Instrumentation instrumentation) throws UnmodifiableClassException {
        ExitGuard guard = new ExitGuard();
        instrumentation.addTransformer(guard, true);
        instrumentation.retransformClasses(Runtime.class);
        // A registered transformer would slow down the loading of every other class.
        instrumentation.removeTransformer(guard);
    }

    @Override
    public byte[] transform(ClassLoader loader, String name, Class<?> redefined, ProtectionDomain domain, byte[] bytes) {
        if (redefined != Runtime.class) {
            return null;
        }
        return ClassFile.of().transformClass(ClassFile.of().parse(bytes), ClassTransform.transformingMethodBodies(
                method -> method.methodName().equalsString("exit") || method.methodName().equalsString("halt"), this));
    }

    /** Emits new ExitGuard().accept(status), by reflection because the boot class loader cannot resolve this class. */
    @Override
    public void atStart(CodeBuilder code) {
        ClassDesc loader = ClassDesc.of("java.lang.ClassLoader");
        ClassDesc consumer = ClassDesc.of("java.util.function.IntConsumer");
        code.invokestatic(loader, "getSystemClassLoader", MethodTypeDesc.of(loader))
                .ldc(ExitGuard.class.getName())
                .invokevirtual(loader, "loadClass", MethodTypeDesc.of(CD_Class, CD_String))
                .invokevirtual(CD_Class, "newInstance", MethodTypeDesc.of(CD_Object))
                .checkcast(consumer)
                .iload(code.parameterSlot(0))
                .invokeinterface(consumer, "accept", MethodTypeDesc.of(CD_void, CD_int));
    }

    @Override
    public void accept(CodeBuilder code, CodeElement element) {
        code.with(element);
    }

    /** Throws if the nearest caller outside the JDK is a job's class. Flink's own exits pass. */
    @Override
    public void accept(int status) {
        boolean isCalledByJob = StackWalker.getInstance(StackWalker.Option.RETAIN_CLASS_REFERENCE).walk(frames -> frames
                .map(StackWalker.StackFrame::getDeclaringClass)
                .filter(caller -> caller != ExitGuard.class && caller.getClassLoader() != null)
                .limit(1)
                .anyMatch(caller -> caller.getClassLoader().getClass().getSuperclass().getName()
                        .equals("org.apache.flink.util.FlinkUserCodeClassLoader")));
        if (isCalledByJob) {
            throw new SecurityException("the job called System.exit(" + status + "), which would end the session");
        }
    }
}
