import ai.djl.Model;
import ai.djl.engine.Engine;
import ai.djl.inference.Predictor;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.Activation;
import ai.djl.nn.Block;
import ai.djl.nn.SequentialBlock;
import ai.djl.nn.core.Linear;
import ai.djl.training.GradientCollector;
import ai.djl.translate.NoopTranslator;

/**
 * DJL's side of each loop. The obvious form gives the loop a manager that closes after it. With an
 * argument, each array is also closed as soon as it is done with.
 */
final class Djl {
  static boolean byHand;
  static NDManager root;

  /** One iteration. Its result and temporaries belong to the manager. */
  interface Iteration {
    NDArray run(NDManager manager) throws Exception;
  }

  public static void main(String[] args) throws Exception {
    byHand = args.length > 0;
    System.setProperty("ai.djl.pytorch.num_threads", "" + Worker.THREADS);
    System.setProperty("ai.djl.pytorch.num_interop_threads", "1");
    root = NDManager.newBaseManager();
    String torch = Engine.getInstance().getVersion();
    Worker.serve(Engine.getDjlVersion() + " on PyTorch " + torch, Djl::prepare);
  }

  static Worker.Step prepare(String work, int[] n) {
    return switch (work) {
      case "concat" -> concat(n[0], n[1]);
      case "transposed" -> transposed(n[0], new Shape(n[1], n[2]));
      case "zero_grad" -> zeroGrad(n[0], n[1]);
      case "predict" -> predict(n[0], n[1], n[2], n[3], n[4]);
      default -> throw new IllegalArgumentException("there is no work " + work);
    };
  }

  static NDArray floats(int seed, Shape shape, float scale) {
    return root.create(Worker.floats(seed, (int) shape.size(), scale), shape);
  }

  static Worker.Step concat(int iterations, int width) {
    float[] values = Worker.floats(1, width, 1);
    return wanted -> {
      try (NDManager manager = root.newSubManager()) {
        NDArray delta = manager.create(values, new Shape(1, width)), x = delta.duplicate();
        for (int i = 0; i < iterations; i++) {
          NDArray old = x;
          x = x.concat(delta);
          if (byHand) {
            old.close();
          }
        }
        return wanted ? x.toFloatArray() : null;
      }
    };
  }

  static Worker.Step repeat(int iterations, Iteration iteration) {
    return wanted -> {
      try (NDManager manager = root.newSubManager()) {
        for (int i = 1; i < iterations; i++) {
          if (byHand) {
            try (NDManager inner = manager.newSubManager()) {
              iteration.run(inner);
            }
          } else {
            iteration.run(manager);
          }
        }
        NDArray last = iteration.run(manager);
        return wanted ? last.toFloatArray() : null;
      }
    };
  }

  /** A result belongs to the manager of its first operand, so that must be the iteration's. */
  static void lend(NDManager manager, NDArray... arrays) {
    for (NDArray array : arrays) {
      if (array.getManager() != manager) {
        array.tempAttach(manager);
      }
    }
  }

  static Worker.Step transposed(int iterations, Shape shape) {
    NDArray a = floats(1, shape, 1), b = floats(2, shape, 1);
    return repeat(
        iterations,
        manager -> {
          lend(manager, a, b);
          return a.matMul(b.transpose());
        });
  }

  static Worker.Step zeroGrad(int iterations, int n) {
    NDArray w = floats(1, new Shape(n), 1);
    w.setRequiresGradient(true);
    return repeat(
        iterations,
        manager -> {
          lend(manager, w);
          try (GradientCollector collector = Engine.getInstance().newGradientCollector()) {
            collector.zeroGradients();
            collector.backward(w.mul(w).sum());
          }
          return w.getGradient();
        });
  }

  static Block layer(int seed, int in, int out) {
    Block layer = Linear.builder().setUnits(out).build();
    layer.getParameters().get("weight").setArray(floats(seed, new Shape(out, in), 1f / 32));
    layer.getParameters().get("bias").setArray(root.zeros(new Shape(out)));
    return layer;
  }

  static Worker.Step predict(int iterations, int batch, int in, int hidden, int out) {
    Model model = Model.newInstance("perceptron");
    model.setBlock(
        new SequentialBlock()
            .addAll(layer(3, in, hidden), Activation.reluBlock(), layer(4, hidden, out)));
    Predictor<NDList, NDList> predictor = model.newPredictor(new NoopTranslator());
    NDArray x = floats(1, new Shape(batch, in), 1);
    return repeat(
        iterations,
        manager -> {
          lend(manager, x);
          return predictor.predict(new NDList(x)).singletonOrThrow();
        });
  }
}
