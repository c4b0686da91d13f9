package drey;

import drey.StateValue.Instance;
import drey.StateValue.Marker;
import java.lang.reflect.Array;
import java.lang.reflect.Constructor;
import java.lang.reflect.Method;
import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;
import org.apache.flink.api.common.ExecutionConfig;
import org.apache.flink.api.common.typeinfo.TypeHint;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeutils.TypeSerializer;
import org.apache.flink.shaded.asm9.org.objectweb.asm.Opcodes;
import org.apache.flink.shaded.asm9.org.objectweb.asm.Type;
import org.apache.flink.shaded.asm9.org.objectweb.asm.tree.InvokeDynamicInsnNode;
import org.apache.flink.shaded.asm9.org.objectweb.asm.tree.MethodInsnNode;

/**
 * Folds the calls that compute a state's name or type. These are the only calls that the analysis executes: those of
 * strings, of Flink's type API, and the constructors of serializers and type information.
 */
final class StateConstants {
    /** The contents of a StringBuilder that is only on the operand stack, where javac concatenates strings. */
    static final class Builder {
        final String text;

        Builder(String text) {
            this.text = text;
        }

        @Override
        public boolean equals(Object other) {
            return other instanceof Builder && text.equals(((Builder) other).text);
        }

        @Override
        public int hashCode() {
            return text.hashCode();
        }
    }

    private interface Operation {
        Object apply(List<Object> arguments) throws Exception;
    }

    private static final String BUILDER = "java/lang/StringBuilder";
    private static final int MAX_COMBINATIONS = 8;

    private final StateClasses classes;
    private final ExecutionConfig config;

    StateConstants(StateClasses classes, ExecutionConfig config) {
        this.classes = classes;
        this.config = config;
    }

    static boolean isTypeDescription(Class<?> type) {
        return type != null && (TypeInformation.class.isAssignableFrom(type) || TypeSerializer.class.isAssignableFrom(type));
    }

    /** Reports whether object can be an alternative of a StateValue as it is. */
    static boolean isConstant(Object object) {
        return isPrintable(object) || object instanceof Enum || isTypeDescription(object.getClass());
    }

    private static boolean isPrintable(Object object) {
        boolean isInteger = object instanceof Integer || object instanceof Long;
        return isInteger || object instanceof String || object instanceof Class;
    }

    /** The JVM holds a boolean and a char as an int. */
    static Object convertToOperand(Object value, Class<?> type) {
        return type == boolean.class ? (Object) ((Boolean) value ? 1 : 0) : type == char.class ? (Object) (int) (Character) value : value;
    }

    private static Object convertFromOperand(Object operand, Type type) {
        switch (type.getSort()) {
            case Type.BOOLEAN:
                return (Integer) operand != 0;
            case Type.CHAR:
                return (char) (int) (Integer) operand;
            default:
                return operand;
        }
    }

    private static String formatOperand(Object operand, Type type) {
        if (!isPrintable(operand)) {
            throw new IllegalArgumentException("toString() of the operand is the job's code");
        }
        return convertFromOperand(operand, type).toString();
    }

    /** Returns the result of a call, or null if the call must not be executed. A constructor returns its object. */
    StateValue foldCall(MethodInsnNode call, List<StateValue> arguments) {
        Class<?> owner = classes.loadClass(call.owner);
        if (owner == null) {
            return null;
        }
        Type result = Type.getReturnType(call.desc);
        boolean isConstructor = call.name.equals("<init>");
        List<StateValue> operands = isConstructor ? arguments.subList(1, arguments.size()) : arguments;
        if (call.owner.equals(BUILDER)) {
            return foldCombinations(operands, values -> foldBuilder(call, values));
        }
        if (call.name.equals("getClass") && call.desc.equals("()Ljava/lang/Class;")) {
            return foldCombinations(operands, values -> ((Instance) values.get(0)).type);
        }
        // StateInterpreter has replaced a TypeHint with its TypeInformation.
        boolean takesTypeHint = owner == TypeInformation.class && call.desc.startsWith("(Lorg/apache/flink/api/common/typeinfo/TypeHint;)");
        if (takesTypeHint || call.name.equals("getTypeInfo") && TypeHint.class.isAssignableFrom(owner)) {
            return arguments.get(0);
        }
        if (StateClasses.isFlink(owner) && call.name.equals("getExecutionConfig")) {
            return StateValue.of(config);
        }
        if (call.name.equals("createSerializer") && classes.isContext(Type.getObjectType(call.owner))) {
            return foldCombinations(arguments.subList(1, 2), values -> StateSerializers.createSerializer(values.get(0), config));
        }
        boolean isTypeCall = isConstructor ? isTypeDescription(owner)
                : StateClasses.isFlink(owner) && result.getSort() == Type.OBJECT && isTypeDescription(classes.loadClass(result.getInternalName()));
        boolean isConfigCall = owner == ExecutionConfig.class && call.name.equals("getSerializerConfig");
        if (isTypeCall || isConfigCall || isNameCall(owner, call)) {
            return foldCombinations(operands, values -> executeCall(owner, call, values));
        }
        return null;
    }

    /** Reports whether call is one of the JDK's that may compute a part of a state's name. */
    private static boolean isNameCall(Class<?> owner, MethodInsnNode call) {
        if (owner == String.class) {
            return Type.getReturnType(call.desc).getSort() != Type.VOID;
        }
        if (owner == Integer.class || owner == Long.class) {
            return call.name.matches("valueOf|toString|intValue|longValue");
        }
        return owner == Class.class ? call.name.matches("get(Simple|Canonical)?Name") : owner.isEnum() && call.name.equals("name");
    }

    /** Folds an invokedynamic of StringConcatFactory.makeConcatWithConstants. */
    StateValue foldConcatenation(InvokeDynamicInsnNode call, List<StateValue> arguments) {
        Type[] types = Type.getArgumentTypes(call.desc);
        return foldCombinations(arguments, values -> {
            StringBuilder text = new StringBuilder();
            int argumentIndex = 0;
            int constantIndex = 1;
            for (char tag : ((String) call.bsmArgs[0]).toCharArray()) {
                if (tag == 1) {
                    text.append(formatOperand(values.get(argumentIndex), types[argumentIndex++]));
                } else {
                    text.append(tag == 2 ? call.bsmArgs[constantIndex++] : tag);
                }
            }
            return text.toString();
        });
    }

    private static Object foldBuilder(MethodInsnNode call, List<Object> values) {
        Type[] types = Type.getArgumentTypes(call.desc);
        if (call.name.equals("<init>")) {
            return new Builder(values.isEmpty() || types[0].getSort() == Type.INT ? "" : (String) values.get(0));
        }
        String text = ((Builder) values.get(0)).text;
        if (call.name.equals("append") && types.length == 1) {
            return new Builder(text + formatOperand(values.get(1), types[0]));
        }
        return call.name.equals("toString") ? text : Marker.UNKNOWN;
    }

    private Object executeCall(Class<?> owner, MethodInsnNode call, List<Object> values) throws ReflectiveOperationException {
        Type[] types = Type.getArgumentTypes(call.desc);
        Object[] parameters = new Object[types.length];
        for (int i = 0; i < types.length; i++) {
            parameters[i] = convertFromOperand(createArgument(values.get(values.size() - types.length + i)), types[i]);
        }
        for (Constructor<?> constructor : call.name.equals("<init>") ? owner.getDeclaredConstructors() : new Constructor<?>[0]) {
            if (Type.getConstructorDescriptor(constructor).equals(call.desc)) {
                constructor.setAccessible(true);
                return constructor.newInstance(parameters);
            }
        }
        for (Method method : owner.getMethods()) {
            if (method.getName().equals(call.name) && Type.getMethodDescriptor(method).equals(call.desc)) {
                Object receiver = call.getOpcode() == Opcodes.INVOKESTATIC ? null : createArgument(values.get(0));
                Object result = convertToOperand(method.invoke(receiver, parameters), method.getReturnType());
                return result != null && (isConstant(result) || owner == ExecutionConfig.class) ? result : Marker.UNKNOWN;
            }
        }
        return Marker.UNKNOWN;
    }

    /** Returns the object to pass to an executed call. Of the Instances, only an array of constants has one. */
    private static Object createArgument(Object value) {
        if (!(value instanceof Instance)) {
            return value;
        }
        Instance array = (Instance) value;
        int length = (Integer) array.fields.get("length").getSingle();
        if (!array.type.isArray() || array.hasEscaped || array.fields.size() != length + 1) {
            throw new IllegalArgumentException("the argument is not a constant");
        }
        Object elements = Array.newInstance(array.type.getComponentType(), length);
        for (int i = 0; i < length; i++) {
            Object element = array.fields.get(String.valueOf(i)).getSingle();
            if (element == null || !isConstant(element)) {
                throw new IllegalArgumentException("element " + i + " is not a constant");
            }
            Array.set(elements, i, element);
        }
        return elements;
    }

    /** Applies operation to every combination of the arguments' alternatives. A failure makes the result unknown. */
    private static StateValue foldCombinations(List<StateValue> arguments, Operation operation) {
        List<List<Object>> combinations = Collections.singletonList(Collections.emptyList());
        for (StateValue argument : arguments) {
            List<List<Object>> extended = new ArrayList<>();
            for (List<Object> combination : combinations) {
                for (Object alternative : argument.getNonNull()) {
                    extended.add(new ArrayList<>(combination));
                    extended.get(extended.size() - 1).add(alternative);
                }
            }
            if (argument.isUnknown() || extended.size() > MAX_COMBINATIONS) {
                return StateValue.UNKNOWN;
            }
            combinations = extended;
        }
        Set<Object> results = new LinkedHashSet<>();
        try {
            for (List<Object> combination : combinations) {
                results.add(operation.apply(combination));
            }
        } catch (Exception | LinkageError e) {
            return StateValue.UNKNOWN;
        }
        return results.contains(Marker.UNKNOWN) ? StateValue.UNKNOWN : new StateValue(1, results);
    }
}
