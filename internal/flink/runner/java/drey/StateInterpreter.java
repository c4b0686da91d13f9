package drey;

import drey.StateValue.Instance;
import drey.StateValue.Marker;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.BitSet;
import java.util.Collections;
import java.util.List;
import org.apache.flink.api.common.typeinfo.TypeHint;
import org.apache.flink.api.java.typeutils.TypeExtractor;
import org.apache.flink.shaded.asm9.org.objectweb.asm.Handle;
import org.apache.flink.shaded.asm9.org.objectweb.asm.Opcodes;
import org.apache.flink.shaded.asm9.org.objectweb.asm.Type;
import org.apache.flink.shaded.asm9.org.objectweb.asm.tree.AbstractInsnNode;
import org.apache.flink.shaded.asm9.org.objectweb.asm.tree.FieldInsnNode;
import org.apache.flink.shaded.asm9.org.objectweb.asm.tree.InsnList;
import org.apache.flink.shaded.asm9.org.objectweb.asm.tree.IntInsnNode;
import org.apache.flink.shaded.asm9.org.objectweb.asm.tree.InvokeDynamicInsnNode;
import org.apache.flink.shaded.asm9.org.objectweb.asm.tree.JumpInsnNode;
import org.apache.flink.shaded.asm9.org.objectweb.asm.tree.LdcInsnNode;
import org.apache.flink.shaded.asm9.org.objectweb.asm.tree.MethodInsnNode;
import org.apache.flink.shaded.asm9.org.objectweb.asm.tree.MethodNode;
import org.apache.flink.shaded.asm9.org.objectweb.asm.tree.TryCatchBlockNode;
import org.apache.flink.shaded.asm9.org.objectweb.asm.tree.TypeInsnNode;
import org.apache.flink.shaded.asm9.org.objectweb.asm.tree.analysis.AnalyzerException;
import org.apache.flink.shaded.asm9.org.objectweb.asm.tree.analysis.BasicInterpreter;
import org.apache.flink.shaded.asm9.org.objectweb.asm.tree.analysis.BasicValue;
import org.apache.flink.shaded.asm9.org.objectweb.asm.tree.analysis.Frame;
import org.apache.flink.shaded.asm9.org.objectweb.asm.tree.analysis.Interpreter;

/** Interprets one invocation of a method over StateValues, along every branch that its constants do not exclude. */
final class StateInterpreter extends Interpreter<StateValue> implements Opcodes {
    /** Supplies the size of each result that is not computed here. It ignores its operands. */
    private static final BasicInterpreter SIZES = new BasicInterpreter();

    private final StateAnalysis analysis;
    private final MethodNode method;
    private final List<StateValue> arguments;
    private final InsnList instructions;
    /** The frame before each instruction, or null until it is reached. */
    private final List<Frame<StateValue>> frames;
    private final BitSet pending = new BitSet();
    private Frame<StateValue> frame;
    private StateValue returned = StateValue.EMPTY;

    StateInterpreter(StateAnalysis analysis, MethodNode method, List<StateValue> arguments) {
        super(ASM9);
        this.analysis = analysis;
        this.method = method;
        this.arguments = arguments;
        this.instructions = method.instructions;
        this.frames = new ArrayList<>(Collections.nCopies(instructions.size(), null));
    }

    /** Returns the method's result. */
    StateValue interpretMethod() throws AnalyzerException {
        frame = new Frame<>(method.maxLocals, method.maxStack);
        for (int i = 0; i < method.maxLocals; i++) {
            frame.setLocal(i, StateValue.EMPTY);
        }
        int slot = 0;
        for (StateValue argument : arguments) {
            frame.setLocal(slot, argument);
            slot += argument.getSize();
        }
        propagateFrame(instructions.getFirst(), frame);
        for (int index = 0; index >= 0; index = pending.nextSetBit(0)) {
            analysis.countStep();
            pending.clear(index);
            AbstractInsnNode instruction = instructions.get(index);
            frame = new Frame<>(frames.get(index));
            for (TryCatchBlockNode block : method.tryCatchBlocks) {
                if (instructions.indexOf(block.start) <= index && index < instructions.indexOf(block.end)) {
                    Frame<StateValue> caught = new Frame<>(frame);
                    caught.clearStack();
                    caught.push(StateValue.UNKNOWN);
                    propagateFrame(block.handler, caught);
                }
            }
            List<AbstractInsnNode> successors = listSuccessors(instruction);
            if (instruction.getOpcode() >= 0) {
                frame.execute(instruction, this);
            }
            for (AbstractInsnNode successor : successors) {
                propagateFrame(successor, frame);
            }
        }
        return returned;
    }

    private void propagateFrame(AbstractInsnNode target, Frame<StateValue> source) throws AnalyzerException {
        int index = instructions.indexOf(target);
        if (frames.get(index) == null) {
            frames.set(index, new Frame<>(source));
            pending.set(index);
        } else if (frames.get(index).merge(source, this)) {
            pending.set(index);
        }
    }

    private List<AbstractInsnNode> listSuccessors(AbstractInsnNode instruction) {
        Boolean isTaken = instruction instanceof JumpInsnNode ? evaluateCondition(instruction.getOpcode()) : null;
        if (isTaken == null) {
            return Bytecode.listSuccessors(instruction);
        }
        return Collections.singletonList(isTaken ? ((JumpInsnNode) instruction).label : instruction.getNext());
    }

    /** Returns whether a jump is taken, or null if that is unknown. */
    private Boolean evaluateCondition(int opcode) {
        if (opcode == GOTO || opcode == JSR) {
            return opcode == GOTO ? true : null;
        }
        StateValue top = frame.getStack(frame.getStackSize() - 1);
        if (opcode == IFNULL || opcode == IFNONNULL) {
            boolean isNull = top.alternatives.contains(Marker.NULL);
            boolean isMixed = isNull && top.alternatives.size() > 1;
            boolean isUndecided = isMixed || top.isUnknown() || top.alternatives.isEmpty();
            return isUndecided ? null : isNull == (opcode == IFNULL);
        }
        Object left = opcode <= IFLE ? top.getSingle() : frame.getStack(frame.getStackSize() - 2).getSingle();
        Object right = opcode <= IFLE ? (Object) 0 : top.getSingle();
        if (opcode > IF_ICMPLE || !(left instanceof Integer && right instanceof Integer)) {
            return null;
        }
        int order = ((Integer) left).compareTo((Integer) right);
        // The order of the opcodes from IFEQ, and again from IF_ICMPEQ.
        boolean[] outcomes = {order == 0, order != 0, order < 0, order >= 0, order > 0, order <= 0};
        return outcomes[(opcode - IFEQ) % outcomes.length];
    }

    private static StateValue createUnknown(BasicValue sized) {
        return sized == null ? null : StateValue.UNKNOWN.withSize(sized.getSize());
    }

    @Override
    public StateValue newValue(Type type) {
        return StateValue.EMPTY;
    }

    @Override
    public StateValue newOperation(AbstractInsnNode instruction) throws AnalyzerException {
        int opcode = instruction.getOpcode();
        if (opcode == ACONST_NULL) {
            return StateValue.of(Marker.NULL);
        } else if (opcode >= ICONST_M1 && opcode <= ICONST_5) {
            return StateValue.of(opcode - ICONST_0);
        } else if (opcode == LCONST_0 || opcode == LCONST_1) {
            return StateValue.of((long) opcode - LCONST_0).withSize(2);
        } else if (opcode == BIPUSH || opcode == SIPUSH) {
            return StateValue.of(((IntInsnNode) instruction).operand);
        } else if (opcode == GETSTATIC) {
            return discardBuilder(analysis.heap.readStatic((FieldInsnNode) instruction));
        } else if (opcode == NEW) {
            return allocateObject(instruction, analysis.classes.loadClass(((TypeInsnNode) instruction).desc));
        }
        StateValue unknown = createUnknown(SIZES.newOperation(instruction));
        Object constant = opcode == LDC ? ((LdcInsnNode) instruction).cst : null;
        if (constant instanceof Type) {
            constant = analysis.classes.loadClass(((Type) constant).getInternalName());
        }
        return constant != null && StateConstants.isConstant(constant) ? StateValue.of(constant).withSize(unknown.getSize()) : unknown;
    }

    private StateValue allocateObject(AbstractInsnNode instruction, Class<?> type) {
        if (type != null && TypeHint.class.isAssignableFrom(type)) {
            try {
                return StateValue.of(TypeExtractor.createTypeInfo(TypeHint.class, type, 0, null, null));
            } catch (RuntimeException e) {
                return StateValue.UNKNOWN;
            }
        }
        boolean isContainer = type != null && (type.isArray() || type == StringBuilder.class);
        boolean isModeled = isContainer || StateClasses.isDescriptor(type) || StateConstants.isTypeDescription(type);
        boolean isTracked = isModeled || type != null && analysis.isRelevant(type);
        return isTracked ? StateValue.of(analysis.heap.allocateInstance(Arrays.asList(instruction, arguments), type)) : StateValue.UNKNOWN;
    }

    /** A StringBuilder in a variable has aliases, through which it may have changed. */
    private static StateValue discardBuilder(StateValue value) {
        return value.alternatives.stream().anyMatch(StateConstants.Builder.class::isInstance) ? StateValue.UNKNOWN : value;
    }

    @Override
    public StateValue copyOperation(AbstractInsnNode instruction, StateValue value) {
        return instruction.getOpcode() == ALOAD ? discardBuilder(value) : value;
    }

    @Override
    public StateValue unaryOperation(AbstractInsnNode instruction, StateValue value) throws AnalyzerException {
        switch (instruction.getOpcode()) {
            case CHECKCAST:
                return analysis.markContext(value, Type.getObjectType(((TypeInsnNode) instruction).desc));
            case GETFIELD:
                return discardBuilder(analysis.heap.readField(value, (FieldInsnNode) instruction));
            case PUTSTATIC:
                analysis.heap.writeStatic((FieldInsnNode) instruction, value);
                return null;
            case ANEWARRAY:
                String element = Type.getObjectType(((TypeInsnNode) instruction).desc).getDescriptor();
                StateValue array = allocateObject(instruction, analysis.classes.loadClass("[" + element));
                analysis.heap.writeField(array, "length", value);
                return array;
            default:
                return createUnknown(SIZES.unaryOperation(instruction, null));
        }
    }

    @Override
    public StateValue binaryOperation(AbstractInsnNode instruction, StateValue left, StateValue right) throws AnalyzerException {
        if (instruction.getOpcode() == PUTFIELD) {
            analysis.heap.writeField(left, ((FieldInsnNode) instruction).name, right);
        } else if (instruction.getOpcode() == AALOAD) {
            analysis.leakValue(left); // Its elements are not tracked from here on.
        } else if (instruction.getOpcode() == LCMP && left.getSingle() instanceof Long && right.getSingle() instanceof Long) {
            return StateValue.of(((Long) left.getSingle()).compareTo((Long) right.getSingle()));
        }
        return createUnknown(SIZES.binaryOperation(instruction, null, null));
    }

    @Override
    public StateValue ternaryOperation(AbstractInsnNode instruction, StateValue array, StateValue index, StateValue element) {
        analysis.leakValue(element); // Loads from arrays are unknown.
        analysis.heap.writeField(array, String.valueOf(index.getSingle()), element);
        return null;
    }

    @Override
    public StateValue naryOperation(AbstractInsnNode instruction, List<? extends StateValue> values) {
        List<StateValue> operands = new ArrayList<>(values);
        if (instruction instanceof InvokeDynamicInsnNode) {
            InvokeDynamicInsnNode call = (InvokeDynamicInsnNode) instruction;
            return interpretDynamicCall(call, operands).withSize(Type.getReturnType(call.desc).getSize());
        }
        if (!(instruction instanceof MethodInsnNode)) {
            return StateValue.UNKNOWN;
        }
        MethodInsnNode call = (MethodInsnNode) instruction;
        StateValue result = analysis.interpretCall(call, operands);
        boolean replacesReceiver = call.name.equals("<init>") || call.name.equals("enableTimeToLive");
        if (replacesReceiver && !result.alternatives.isEmpty() && operands.get(0).getSingle() instanceof Instance) {
            replaceValue(operands.get(0), result);
        }
        return result.withSize(Type.getReturnType(call.desc).getSize());
    }

    private void replaceValue(StateValue original, StateValue replacement) {
        for (int i = 0; i < frame.getLocals(); i++) {
            frame.setLocal(i, frame.getLocal(i).equals(original) ? replacement : frame.getLocal(i));
        }
        for (int i = 0; i < frame.getStackSize(); i++) {
            frame.setStack(i, frame.getStack(i).equals(original) ? replacement : frame.getStack(i));
        }
    }

    private StateValue interpretDynamicCall(InvokeDynamicInsnNode call, List<StateValue> operands) {
        if (call.bsm.getName().equals("makeConcatWithConstants")) {
            return analysis.constants.foldConcatenation(call, operands);
        }
        if (!call.bsm.getOwner().equals("java/lang/invoke/LambdaMetafactory")) {
            operands.forEach(analysis::leakValue);
            return StateValue.UNKNOWN;
        }
        // A lambda is not tracked. It counts as called where it is created, with unknown parameters.
        Handle body = (Handle) call.bsmArgs[1];
        int opcode = body.getTag() == H_INVOKESTATIC ? INVOKESTATIC
                : body.getTag() == H_INVOKESPECIAL || body.getTag() == H_NEWINVOKESPECIAL ? INVOKESPECIAL : INVOKEVIRTUAL;
        StateValue created = StateValue.EMPTY;
        if (body.getTag() == H_NEWINVOKESPECIAL) {
            created = allocateObject(call, analysis.classes.loadClass(body.getOwner()));
            operands.add(0, created);
        }
        List<Type> types = new ArrayList<>(Arrays.asList(Type.getArgumentTypes(body.getDesc())));
        if (opcode != INVOKESTATIC) {
            types.add(0, Type.getObjectType(body.getOwner()));
        }
        types.subList(operands.size(), types.size()).forEach(type -> operands.add(analysis.createUnknown(type)));
        analysis.leakValue(analysis.interpretCall(new MethodInsnNode(opcode, body.getOwner(), body.getName(), body.getDesc()), operands));
        analysis.leakValue(created);
        return StateValue.UNKNOWN;
    }

    @Override
    public void returnOperation(AbstractInsnNode instruction, StateValue value, StateValue expected) {
        returned = analysis.mergeValues(returned, value);
    }

    @Override
    public StateValue merge(StateValue first, StateValue second) {
        return analysis.mergeValues(first, second);
    }
}
