package drey;

import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.util.Arrays;
import org.apache.flink.shaded.asm9.org.objectweb.asm.ClassVisitor;
import org.apache.flink.shaded.asm9.org.objectweb.asm.MethodVisitor;
import org.apache.flink.shaded.asm9.org.objectweb.asm.Opcodes;
import org.apache.flink.shaded.asm9.org.objectweb.asm.Type;

/** Redirects a call to the public static method of hooks that has the same name and parameters, after one for the receiver. */
final class CallRedirector extends ClassVisitor {
    private final Class<?> hooks;
    private final Method[] hookMethods;

    private CallRedirector(ClassVisitor writer, Class<?> hooks, Method[] hookMethods) {
        super(Opcodes.ASM9, writer);
        this.hooks = hooks;
        this.hookMethods = hookMethods;
    }

    /** Redirects the calls in the first of classNames that exists. */
    static void redirectCalls(Class<?> hooks, String... classNames) {
        Method[] hookMethods = hooks.getMethods(); // This links hooks, so a failure to do so precedes the patch.
        ClassPatcher.patchClass(writer -> new CallRedirector(writer, hooks, hookMethods), classNames);
    }

    @Override
    public MethodVisitor visitMethod(int access, String callerName, String callerDescriptor, String signature, String[] exceptions) {
        return new MethodVisitor(api, super.visitMethod(access, callerName, callerDescriptor, signature, exceptions)) {
            @Override
            public void visitMethodInsn(int opcode, String owner, String name, String descriptor, boolean isInterface) {
                String hookDescriptor = "(Ljava/lang/Object;" + descriptor.substring(1);
                if (opcode != Opcodes.INVOKESTATIC && hasHook(name, hookDescriptor)) {
                    super.visitMethodInsn(Opcodes.INVOKESTATIC, Type.getInternalName(hooks), name, hookDescriptor, false);
                } else {
                    super.visitMethodInsn(opcode, owner, name, descriptor, isInterface);
                }
            }
        };
    }

    private boolean hasHook(String name, String descriptor) {
        return Arrays.stream(hookMethods).anyMatch(hook -> hook.getName().equals(name) && Type.getMethodDescriptor(hook).equals(descriptor));
    }

    /** Calls the method that a hook has replaced. */
    static Object callOriginal(Object receiver, String name, Object... args) throws Throwable {
        for (Class<?> type = receiver.getClass(); ; type = type.getSuperclass()) {
            for (Method method : type.getDeclaredMethods()) {
                if (method.getName().equals(name) && method.getParameterCount() == args.length) {
                    method.setAccessible(true);
                    try {
                        return method.invoke(receiver, args);
                    } catch (InvocationTargetException e) {
                        throw e.getCause();
                    }
                }
            }
        }
    }
}
