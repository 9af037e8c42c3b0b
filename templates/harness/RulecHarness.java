import java.io.BufferedInputStream;
import java.io.DataInputStream;
import java.io.FileInputStream;
import java.io.IOException;
import java.io.PrintWriter;
import java.lang.reflect.Array;
import java.lang.reflect.Field;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.nio.charset.StandardCharsets;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** Runs each class named on the command line on the rows in N.rows, and writes its answers to N.out. */
public final class RulecHarness {
    final Map<String, StringBuilder> outputs = new LinkedHashMap<>();

    RulecHarness() {}

    public static void main(String[] classes) throws Throwable {
        for (int job = 0; job < classes.length; job++) {
            RulecHarness harness = new RulecHarness();
            try {
                Map<String, Object> columns = new HashMap<>();
                String[] nameAndStride = classes[job].split(":");
                Class<?> model = Class.forName(nameAndStride[0]);
                List<Map<String, Object>> rows = readRows(job + ".rows", columns);
                harness.score(model, rows);
                harness.scoreBatch(model, columns);
                harness.contribute(model, rows, Integer.parseInt(nameAndStride[1]));
            } catch (InvocationTargetException thrown) {
                throw thrown.getCause();
            }
            try (PrintWriter out = new PrintWriter(job + ".out", "US-ASCII")) {
                harness.outputs.forEach((name, tokens) -> out.println(name + tokens));
            }
        }
    }

    private void score(Class<?> model, List<Map<String, Object>> rows) throws ReflectiveOperationException {
        Class<?> rowClass = Class.forName(model.getName() + "$Row");
        Method predict = model.getMethod("predict", Map.class);
        Method toRow = rowClass.getMethod("of", Map.class);
        Method predictTyped = model.getMethod("predict", rowClass);
        Method explainTyped = model.getMethod("explain", rowClass);
        for (Map<String, Object> values : rows) {
            record("prediction", predict.invoke(null, values));
            Object row = toRow.invoke(null, values);
            record("prediction/typed", predictTyped.invoke(null, row));
            Object explanation = explainTyped.invoke(null, row); // the same Row again, as callers reuse it
            record("prediction/explain", field(explanation, "prediction"));
            record("rule_id", field(explanation, "ruleId"));
            record("reason", field(explanation, "reason"));
            Map<?, ?> shares = (Map<?, ?>) field(explanation, "probabilities");
            List<?> classes = shares == null ? new ArrayList<>() : (List<?>) model.getField("CLASSES").get(null);
            for (int i = 0; i < classes.size(); i++) {
                record("probability_" + (i + 1), shares.get(classes.get(i)));
            }
            double[] scores = (double[]) field(explanation, "scores");
            for (int i = 0; scores != null && i < scores.length; i++) {
                record("score_" + (i + 1), scores[i]);
            }
            for (Field part : explanation.getClass().getFields()) {
                if (!part.getName().matches("prediction|ruleId|reason|probabilities|scores")) {
                    record(part.getName(), part.get(explanation));
                }
            }
        }
    }

    /** Code from before predictBatch was generated has none to check. */
    private void scoreBatch(Class<?> model, Map<String, Object> columns) throws ReflectiveOperationException {
        for (Method method : model.getMethods()) {
            if (method.getName().equals("predictBatch")) {
                Object predictions = method.invoke(null, columns);
                outputs.put("prediction/batch", new StringBuilder());
                for (int i = 0; i < Array.getLength(predictions); i++) {
                    record("prediction/batch", Array.get(predictions, i));
                }
            }
        }
    }

    /** On every nth row, unless the stride is 0. */
    private void contribute(Class<?> model, List<Map<String, Object>> rows, int stride)
            throws ReflectiveOperationException {
        for (int i = 0; stride > 0 && i < rows.size(); i += stride) {
            Object found = model.getMethod("contributions", Map.class).invoke(null, rows.get(i));
            for (Field part : found.getClass().getFields()) {
                if (i == 0 || part.getName().matches("values|reasons")) {
                    recordAll("contributions." + part.getName(), part.get(found));
                }
            }
        }
    }

    private void recordAll(String name, Object value) {
        if (value == null || !value.getClass().isArray()) {
            record(name, value);
            return;
        }
        for (int i = 0; i < Array.getLength(value); i++) {
            recordAll(name, Array.get(value, i));
        }
    }

    private static Object field(Object owner, String name) throws ReflectiveOperationException {
        return owner.getClass().getField(name).get(owner);
    }

    void record(String name, Object value) {
        StringBuilder line = outputs.computeIfAbsent(name, key -> new StringBuilder()).append('\t');
        if (value instanceof String) {
            line.append('S');
            for (byte part : ((String) value).getBytes(StandardCharsets.UTF_8)) {
                line.append(Character.forDigit(part >> 4 & 15, 16)).append(Character.forDigit(part & 15, 16));
            }
        } else if (value instanceof Double) {
            line.append('D').append(Double.toHexString((Double) value));
        } else if (value instanceof Boolean) {
            line.append((Boolean) value ? "B1" : "B0");
        } else {
            line.append(value == null ? "N" : "L" + value);
        }
    }

    static List<Map<String, Object>> readRows(String file) throws IOException {
        return readRows(file, new HashMap<>());
    }

    private static List<Map<String, Object>> readRows(String file, Map<String, Object> arrays) throws IOException {
        try (DataInputStream in = new DataInputStream(new BufferedInputStream(new FileInputStream(file)))) {
            List<Map<String, Object>> rows = new ArrayList<>();
            for (int count = in.readInt(); rows.size() < count; ) {
                rows.add(new HashMap<>());
            }
            for (int columns = in.readInt(); columns > 0; columns--) {
                readColumn(in, rows, arrays);
            }
            return rows;
        }
    }

    private static void readColumn(DataInputStream in, List<Map<String, Object>> rows, Map<String, Object> arrays)
            throws IOException {
        String name = readText(in);
        String kind = readText(in);
        byte[] isNull = new byte[rows.size()];
        in.readFully(isNull);
        String[] levels = new String[kind.matches("category|date|timestamp") ? in.readInt() : 0];
        for (int i = 0; i < levels.length; i++) {
            levels[i] = readText(in);
        }
        Class<?> type = kind.equals("category") ? String.class : kind.equals("boolean") ? Boolean.class : double.class;
        type = kind.equals("date") ? LocalDate.class : kind.equals("timestamp") ? LocalDateTime.class : type;
        Object array = Array.newInstance(type, rows.size());
        arrays.putIfAbsent(name, array);
        for (int i = 0; i < rows.size(); i++) {
            double number = in.readDouble();
            Object value = number;
            if (kind.equals("category")) {
                value = levels[(int) number];
            } else if (levels.length > 0 && isNull[i] == 0) {
                String text = levels[(int) number];
                value = type == LocalDate.class ? LocalDate.parse(text.substring(0, 10)) : LocalDateTime.parse(text);
            } else if (kind.equals("boolean")) {
                value = number == 1;
            } else if (kind.equals("integer category") && number == (long) number) {
                value = (long) number;
            }
            if (isNull[i] == 0) {
                rows.get(i).put(name, value);
                Array.set(array, i, value);
                arrays.put(name, array);
            } else {
                rows.get(i).putIfAbsent(name, null);
                Array.set(array, i, type == double.class ? Double.valueOf(Double.NaN) : null);
            }
        }
    }

    private static String readText(DataInputStream in) throws IOException {
        byte[] bytes = new byte[in.readInt()];
        in.readFully(bytes);
        return new String(bytes, StandardCharsets.UTF_8);
    }
}
