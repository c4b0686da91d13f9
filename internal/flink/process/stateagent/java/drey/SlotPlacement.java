package drey;

import java.lang.reflect.Method;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Collections;
import java.util.HashMap;
import java.util.LinkedHashSet;
import java.util.Map;
import java.util.Queue;
import java.util.Set;
import java.util.WeakHashMap;
import java.util.function.Consumer;
import org.apache.flink.runtime.clusterframework.types.ResourceID;
import org.apache.flink.runtime.jobmaster.SlotInfo;
import org.apache.flink.runtime.scheduler.strategy.ExecutionVertexID;
import org.apache.flink.shaded.asm9.org.objectweb.asm.ClassVisitor;
import org.apache.flink.shaded.asm9.org.objectweb.asm.MethodVisitor;
import org.apache.flink.shaded.asm9.org.objectweb.asm.Opcodes;
import org.slf4j.LoggerFactory;

/**
 * Makes the default scheduler prefer the TaskManager that has cached a subtask's files. Flink gives an offered slot to
 * the first pending request that fits, so this only reorders the requests, and no slot stays unused because of it.
 */
public final class SlotPlacement {
    private static final String RUNTIME = "org.apache.flink.runtime.";
    private static final String SHARED_SLOT_PARAMETERS =
            "\\(L[\\w/]+/SlotRequestId;L[\\w/]+;L[\\w/]+/ExecutionSlotSharingGroup;.*";
    private static final String MATCH_PARAMETERS = "\\(Ljava/util/Collection;Ljava/util/Collection;.*";

    private static final Map<Object, ResourceID> TASK_MANAGERS_BY_REQUEST = Collections.synchronizedMap(new WeakHashMap<>());
    private static volatile Map<Integer, ResourceID> taskManagersBySubtask;

    private SlotPlacement() {}

    /** Applies to the jobs that this JobManager starts from now on. The keys are subtask indexes. */
    public static void preferTaskManagers(Map<Integer, ResourceID> taskManagers) {
        taskManagersBySubtask = taskManagers;
        insertPrologue("scheduler.SharedSlot", "<init>", SHARED_SLOT_PARAMETERS, code -> {
            code.visitVarInsn(Opcodes.ALOAD, 1);
            code.visitVarInsn(Opcodes.ALOAD, 3);
            code.visitMethodInsn(Opcodes.INVOKESTATIC, "drey/SlotPlacement", "recordRequest", "(Ljava/lang/Object;Ljava/lang/Object;)V", false);
        });
        insertPrologue("jobmaster.slotpool.SimpleRequestSlotMatchingStrategy", "matchRequestsAndSlots", MATCH_PARAMETERS, code -> {
            code.visitVarInsn(Opcodes.ALOAD, 1);
            code.visitVarInsn(Opcodes.ALOAD, 2);
            code.visitMethodInsn(Opcodes.INVOKESTATIC, "drey/SlotPlacement", "reorderRequests",
                    "(Ljava/util/Collection;Ljava/util/Collection;)Ljava/util/Collection;", false);
            code.visitVarInsn(Opcodes.ASTORE, 2);
        });
    }

    private static void insertPrologue(String className, String methodName, String descriptorPattern, Consumer<MethodVisitor> writePrologue) {
        ClassPatcher.patchClass(writer -> new ClassVisitor(Opcodes.ASM9, writer) {
            @Override
            public MethodVisitor visitMethod(int access, String name, String descriptor, String signature, String[] exceptions) {
                MethodVisitor code = super.visitMethod(access, name, descriptor, signature, exceptions);
                return !name.equals(methodName) || !descriptor.matches(descriptorPattern) ? code : new MethodVisitor(api, code) {
                    @Override
                    public void visitCode() {
                        super.visitCode();
                        writePrologue.accept(code);
                    }
                };
            }
        }, RUNTIME + className);
    }

    /** An operator with a lower parallelism may have a lower index in the same slot, so the highest one counts. */
    public static void recordRequest(Object requestId, Object slotSharingGroup) {
        try {
            int subtaskIndex = 0;
            for (Object vertex : (Collection<?>) callGetter(slotSharingGroup, "getExecutionVertexIds")) {
                subtaskIndex = Math.max(subtaskIndex, ((ExecutionVertexID) vertex).getSubtaskIndex());
            }
            TASK_MANAGERS_BY_REQUEST.put(requestId, taskManagersBySubtask.get(subtaskIndex));
        } catch (ReflectiveOperationException | RuntimeException | LinkageError e) {
            logFailure(e);
        }
    }

    /** Returns the requests that prefer the slots' TaskManagers, in the order of the slots, and then the others. */
    public static Collection<?> reorderRequests(Collection<? extends SlotInfo> slots, Collection<?> requests) {
        try {
            Map<ResourceID, Queue<Object>> requestsByTaskManager = new HashMap<>();
            for (Object request : requests) {
                ResourceID taskManager = TASK_MANAGERS_BY_REQUEST.get(callGetter(request, "getSlotRequestId"));
                requestsByTaskManager.computeIfAbsent(taskManager, unused -> new ArrayDeque<>()).add(request);
            }
            Set<Object> ordered = new LinkedHashSet<>();
            for (SlotInfo slot : slots) {
                Queue<Object> candidates = requestsByTaskManager.get(slot.getTaskManagerLocation().getResourceID());
                if (candidates != null && !candidates.isEmpty()) {
                    ordered.add(candidates.remove());
                }
            }
            ordered.addAll(requests);
            return new ArrayList<>(ordered);
        } catch (ReflectiveOperationException | RuntimeException | LinkageError e) {
            logFailure(e);
            return requests;
        }
    }

    private static Object callGetter(Object target, String name) throws ReflectiveOperationException {
        Method getter = target.getClass().getDeclaredMethod(name);
        getter.setAccessible(true);
        return getter.invoke(target);
    }

    private static void logFailure(Throwable failure) {
        LoggerFactory.getLogger(SlotPlacement.class).warn("drey: cannot place subtasks on the TaskManagers that have their files: {}", failure.toString());
    }
}
