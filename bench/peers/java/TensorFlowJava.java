import java.util.List;
import org.tensorflow.EagerSession;
import org.tensorflow.Graph;
import org.tensorflow.Operand;
import org.tensorflow.Result;
import org.tensorflow.Session;
import org.tensorflow.TensorFlow;
import org.tensorflow.ndarray.Shape;
import org.tensorflow.ndarray.buffer.DataBuffers;
import org.tensorflow.op.Ops;
import org.tensorflow.op.core.Placeholder;
import org.tensorflow.op.linalg.MatMul;
import org.tensorflow.proto.ConfigProto;
import org.tensorflow.types.TFloat32;

/**
 * TensorFlow Java's side of each loop. Formulas run in an eager session that closes after the
 * loop. Gradients and models need a graph, whose results are closed at each iteration.
 */
final class TensorFlowJava {
  static final ConfigProto CONFIG =
      ConfigProto.newBuilder()
          .setIntraOpParallelismThreads(Worker.THREADS)
          .setInterOpParallelismThreads(1)
          .build();

  interface Loop {
    Operand<TFloat32> run(Ops tf);
  }

  public static void main(String[] args) throws Exception {
    EagerSession.options().config(CONFIG).build().close();
    Worker.serve("on TensorFlow " + TensorFlow.version(), TensorFlowJava::prepare);
  }

  static Worker.Step prepare(String work, int[] n) {
    return switch (work) {
      case "concat" -> concat(n[0], n[1]);
      case "transposed" -> transposed(n[0], Shape.of(n[1], n[2]));
      case "zero_grad" -> zeroGrad(n[0], n[1]);
      case "predict" -> predict(n[0], n[1], n[2], n[3], n[4]);
      default -> throw new IllegalArgumentException("there is no work " + work);
    };
  }

  static TFloat32 floats(int seed, Shape shape, float scale) {
    return TFloat32.tensorOf(shape, DataBuffers.of(Worker.floats(seed, (int) shape.size(), scale)));
  }

  static float[] read(TFloat32 tensor) {
    float[] values = new float[(int) tensor.size()];
    tensor.asRawTensor().data().asFloats().read(values);
    return values;
  }

  static Worker.Step eager(Loop loop) {
    return wanted -> {
      try (EagerSession session = EagerSession.options().config(CONFIG).build()) {
        Operand<TFloat32> last = loop.run(Ops.create(session));
        return wanted ? read(last.asTensor()) : null;
      }
    };
  }

  static Worker.Step concat(int iterations, int width) {
    TFloat32 values = floats(1, Shape.of(1, width), 1);
    return eager(
        tf -> {
          Operand<TFloat32> delta = tf.constantOf(values), x = delta;
          var axis = tf.constant(0);
          for (int i = 0; i < iterations; i++) {
            x = tf.concat(List.of(x, delta), axis);
          }
          return x;
        });
  }

  static Worker.Step transposed(int iterations, Shape shape) {
    TFloat32 left = floats(1, shape, 1), right = floats(2, shape, 1);
    return eager(
        tf -> {
          Operand<TFloat32> a = tf.constantOf(left), b = tf.constantOf(right), y = null;
          for (int i = 0; i < iterations; i++) {
            y = tf.linalg.matMul(a, b, MatMul.transposeB(true));
          }
          return y;
        });
  }

  /** The input is fed, so that the graph is not folded into a constant. */
  static Worker.Step repeat(
      int iterations, Graph graph, Operand<?> in, TFloat32 x, Operand<?> out) {
    Session session = new Session(graph, CONFIG);
    return wanted -> {
      float[] values = null;
      for (int i = 1; i <= iterations; i++) {
        try (Result result = session.runner().feed(in, x).fetch(out).run()) {
          values = wanted && i == iterations ? read((TFloat32) result.get(0)) : null;
        }
      }
      return values;
    };
  }

  /** There is nothing to zero: a gradient is an output of the graph. */
  static Worker.Step zeroGrad(int iterations, int n) {
    Graph graph = new Graph();
    Ops tf = Ops.create(graph);
    var w = tf.placeholder(TFloat32.class, Placeholder.shape(Shape.of(n)));
    var loss = tf.sum(tf.math.mul(w, w), tf.constant(0));
    return repeat(
        iterations, graph, w, floats(1, Shape.of(n), 1), tf.gradients(loss, List.of(w)).dy(0));
  }

  static Operand<TFloat32> layer(Ops tf, Operand<TFloat32> x, int seed, int in, int out) {
    try (TFloat32 weights = floats(seed, Shape.of(out, in), 1f / 32)) {
      var product = tf.linalg.matMul(x, tf.constantOf(weights), MatMul.transposeB(true));
      return tf.nn.biasAdd(product, tf.constant(new float[out]));
    }
  }

  static Worker.Step predict(int iterations, int batch, int in, int hidden, int out) {
    Graph graph = new Graph();
    Ops tf = Ops.create(graph);
    var x = tf.placeholder(TFloat32.class, Placeholder.shape(Shape.of(batch, in)));
    var y = layer(tf, tf.nn.relu(layer(tf, x, 3, in, hidden)), 4, hidden, out);
    return repeat(iterations, graph, x, floats(1, Shape.of(batch, in), 1), y);
  }
}
