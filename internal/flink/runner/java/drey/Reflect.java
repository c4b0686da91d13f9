package drey;

import java.lang.invoke.MethodType;
import java.lang.reflect.Field;
import java.lang.reflect.InvocationHandler;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.lang.reflect.Proxy;
import java.util.ArrayList;
import java.util.List;

/** Accesses members that are private or differ between Flink versions. An absent field or method yields null. */
final class Reflect {
    private Reflect() {}

    static Object getField(Object target, String name) throws IllegalAccessException {
        Field field = findField(target, name);
        return field == null ? null : field.get(target);
    }

    static void setField(Object target, String name, Object value) throws IllegalAccessException {
        findField(target, name).set(target, value);
    }

    private static Field findField(Object target, String name) {
        for (Class<?> type = target.getClass(); type != null; type = type.getSuperclass()) {
            for (Field field : type.getDeclaredFields()) {
                if (field.getName().equals(name)) {
                    field.setAccessible(true);
                    return field;
                }
            }
        }
        return null;
    }

    /** Lists the instance fields that Flink's own classes declare, which are all accessible. */
    static List<Field> listFlinkFields(Object target) {
        List<Field> fields = new ArrayList<>();
        for (Class<?> type = target.getClass(); type.getName().startsWith("org.apache.flink."); type = type.getSuperclass()) {
            for (Field field : type.getDeclaredFields()) {
                if (!Modifier.isStatic(field.getModifiers()) && !field.isSynthetic()) {
                    field.setAccessible(true);
                    fields.add(field);
                }
            }
        }
        return fields;
    }

    /** Follows fields from target, and returns null at the first that is absent or null. */
    static Object getNestedField(Object target, String... names) throws IllegalAccessException {
        for (String name : names) {
            target = target == null ? null : getField(target, name);
        }
        return target;
    }

    /** The proxy rethrows the cause of an InvocationTargetException, so handler can delegate with Method.invoke. */
    static <T> T createProxy(Class<T> type, InvocationHandler handler) {
        return type.cast(Proxy.newProxyInstance(type.getClassLoader(), new Class<?>[] {type}, (proxy, method, args) -> {
            try {
                return handler.invoke(proxy, method, args);
            } catch (InvocationTargetException e) {
                throw e.getCause();
            }
        }));
    }

    static Method findMethod(Object target, String name, int parameterCount) {
        for (Method method : target.getClass().getMethods()) {
            if (method.getName().equals(name) && method.getParameterCount() == parameterCount) {
                method.setAccessible(true);
                return method;
            }
        }
        return null;
    }

    static Object callMethod(Object target, String name, Object... args) throws ReflectiveOperationException {
        return invokeOverload(target.getClass(), target, name, args);
    }

    static Object callStatic(Class<?> type, String name, Object... args) throws ReflectiveOperationException {
        return invokeOverload(type, null, name, args);
    }

    private static Object invokeOverload(Class<?> type, Object target, String name, Object[] args) throws ReflectiveOperationException {
        for (Method method : type.getMethods()) {
            if (method.getName().equals(name) && acceptsArguments(method, args)) {
                method.setAccessible(true);
                return method.invoke(target, args);
            }
        }
        return null;
    }

    private static boolean acceptsArguments(Method method, Object[] args) {
        Class<?>[] types = MethodType.methodType(void.class, method.getParameterTypes()).wrap().parameterArray();
        boolean accepts = types.length == args.length;
        for (int i = 0; accepts && i < args.length; i++) {
            accepts = args[i] == null || types[i].isInstance(args[i]);
        }
        return accepts;
    }
}
