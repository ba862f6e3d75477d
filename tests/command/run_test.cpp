#include "command/command.hpp"
#include "harness/npy.hpp"
#include "support/values.hpp"

#include <numeric>

namespace shapejit::test {
namespace {

using testing::ElementsAre;
using Shape = std::vector<std::int64_t>;

class RunVerb : public Command {
 protected:
  void save(const std::string& name, DType dtype, const Shape& shape,
            const std::vector<double>& values) const {
    const std::vector<std::byte> data = encode(dtype, values);
    folder_.write(name, harness::npy_header({dtype, shape}) +
                            std::string(reinterpret_cast<const char*>(data.data()), data.size()));
  }

  [[nodiscard]] std::vector<double> load(const std::string& name, DType dtype,
                                         const Shape& shape) const {
    const ops::HostArray array = harness::read_npy(folder_ / name);
    EXPECT_EQ(array.dtype, dtype);
    EXPECT_EQ(array.shape, shape);
    return decode(array.dtype, array.data);
  }

  void succeed(const std::string& line) const { static_cast<void>(json(line)); }

  /// Two channels of 2 by 4, holding 0 to 15.
  void save_ramp(DType dtype = DType::f32) const {
    std::vector<double> values(16);
    std::iota(values.begin(), values.end(), 0);
    save("x.npy", dtype, {1, 2, 2, 4}, values);
  }

  const std::string pool_ = R"({"op": "max_pool", "shape": [1, 2, 2, 4], "kernel": 2)";
};

TEST_F(RunVerb, FilesAreLogicalWhateverTheLayoutOrStrides) {
  manifest(
      pool_ + R"(, "name": "first"},)" + pool_ + R"(, "name": "last", "layout": "NHWC"},)" + pool_ +
      R"(, "name": "strided", "input_strides": [64, -20, 9, 2], "output_strides": [9, 1, 9, -3]})");
  save_ramp();
  for (const std::string name : {"first", "last", "strided"}) {
    succeed("run --in x=x.npy m.json --name " + name + " --out y=" + name + ".npy");
    EXPECT_THAT(load(name + ".npy", DType::f32, {1, 2, 1, 2}), ElementsAre(5, 7, 13, 15));
  }
}

TEST_F(RunVerb, AFortranOrderFileReadsLikeAnyOther) {
  manifest(R"({"op": "max_pool", "shape": [1, 2, 2], "kernel": 2})");
  save("x.npy", DType::f32, {1, 2, 2}, {1, 3, 2, 4});
  std::string file = read_file(folder_ / "x.npy");
  folder_.write("x.npy", file.replace(file.find("False"), 5, "True "));
  succeed("run m.json --in x=x.npy --out y=y.npy");
  EXPECT_THAT(load("y.npy", DType::f32, {1, 2, 1}), ElementsAre(2, 4));
}

TEST_F(RunVerb, TrainsAndAccumulates) {
  save("x.npy", DType::f16, {1, 1, 4}, {1, 2, 2, 2});
  save("dy.npy", DType::f16, {1, 1, 1}, {3});
  const std::string line =
      "run --op max_pool --shape 1x1x4 --kernel 4 --dtype half --pass train "
      "--in x=x.npy dy=dy.npy --out dx=dx.npy y=y.npy";
  succeed(line);
  EXPECT_THAT(load("y.npy", DType::f16, {1, 1, 1}), ElementsAre(2));
  EXPECT_THAT(load("dx.npy", DType::f16, {1, 1, 4}), ElementsAre(0, 3, 0, 0));
  succeed(line + " --accumulate --ties all --in dx=dx.npy");
  EXPECT_THAT(load("dx.npy", DType::f16, {1, 1, 4}), ElementsAre(0, 6, 3, 3));
}

TEST_F(RunVerb, AForwardPassWritesWhatItKeepsIfAsked) {
  save("x.npy", DType::f32, {1, 1, 4}, {1, 3, 2, 4});
  succeed(
      "run --op avg_pool --shape 1x1x4 --kernel 2 --after y*y --in x=x.npy --out y=y.npy "
      "pooled=pooled.npy");
  EXPECT_THAT(load("y.npy", DType::f32, {1, 1, 2}), ElementsAre(4, 9));
  EXPECT_THAT(load("pooled.npy", DType::f32, {1, 1, 2}), ElementsAre(2, 3));
}

TEST_F(RunVerb, BackwardTakesForwardTensorsThatItDoesNotRead) {
  save("x.npy", DType::f32, {1, 1, 4}, {1, 2, 4, 3});
  save("y.npy", DType::f32, {1, 1, 2}, {2, 4});
  save("dy.npy", DType::f32, {1, 1, 2}, {6, 8});
  const std::string line =
      "run --kernel 2 --pass backward --in x=x.npy y=y.npy dy=dy.npy --out dx=dx.npy ";
  succeed(line + "--op max_pool --shape 1,1,4");
  EXPECT_THAT(load("dx.npy", DType::f32, {1, 1, 4}), ElementsAre(0, 6, 8, 0));
  succeed(line + "--op avg_pool --shape 5,1,9 --dynamic batch,spatial");
  EXPECT_THAT(load("dx.npy", DType::f32, {1, 1, 4}), ElementsAre(3, 3, 4, 4));
}

TEST_F(RunVerb, ElementsAtOneAddressMustHaveOneValue) {
  const std::string line =
      "run --op max_pool --shape 1,2,2 --kernel 2 --input-strides 0,0,1 --in x=x.npy --out y=y.npy";
  save("x.npy", DType::f32, {1, 2, 2}, {1, 2, 1, 2});
  succeed(line);
  EXPECT_THAT(load("y.npy", DType::f32, {1, 2, 1}), ElementsAre(2, 2));
  save("x.npy", DType::f32, {1, 2, 2}, {1, 2, 3, 4});
  expect_failure(2, line, {"x.npy", "share an address"});
}

TEST_F(RunVerb, Bf16TravelsAsFloat32) {
  save("x.npy", DType::f32, {1, 1, 2}, {259, 1});
  succeed("run --op max_pool --shape 1,1,2 --kernel 2 --dtype bf16 --in x=x.npy --out y=y.npy");
  EXPECT_THAT(load("y.npy", DType::f32, {1, 1, 1}), ElementsAre(260));
}

TEST_F(RunVerb, ADynamicProblemTakesItsBatchFromTheFile) {
  manifest(R"({"op": "avg_pool", "shape": [3, 1, 2], "kernel": 2, "dynamic": ["batch"]})");
  save("x.npy", DType::f32, {2, 1, 2}, {1, 2, 3, 6});
  succeed("run m.json --in x=x.npy --out y=y.npy");
  EXPECT_THAT(load("y.npy", DType::f32, {2, 1, 1}), ElementsAre(1.5, 4.5));
  save("x.npy", DType::f32, {0, 1, 2}, {});
  succeed("run m.json --in x=x.npy --out y=y.npy");
  EXPECT_THAT(load("y.npy", DType::f32, {0, 1, 1}), ElementsAre());
  save("x.npy", DType::f32, {4, 1, 2}, std::vector<double>(8));
  expect_failure(2, "run m.json --in x=x.npy", {"m.json", "shape"});
}

TEST_F(RunVerb, IndicesOfAnyIntegerTypeServeAndASparseGradientHasExactlyItsRows) {
  manifest(R"({"op": "segment_reduce", "width": 1, "gather": true, "gradient": "sparse",
               "pass": "train"})");
  save("x.npy", DType::f32, {5}, {10, 20, 30, 40, 50});
  save("offsets.npy", DType::i64, {3}, {0, 3, 4});
  save("indices.npy", DType::u8, {4}, {4, 1, 4, 1});
  save("dy.npy", DType::f32, {2, 1}, {1, 10});
  succeed(
      "run m.json --in x=x.npy offsets=offsets.npy indices=indices.npy dy=dy.npy "
      "--out y=y.npy dx=dx.npy dx_rows=rows.npy");
  EXPECT_THAT(load("y.npy", DType::f32, {2, 1}), ElementsAre(120, 20));
  EXPECT_THAT(load("rows.npy", DType::i32, {2}), ElementsAre(1, 4));
  EXPECT_THAT(load("dx.npy", DType::f32, {2, 1}), ElementsAre(11, 2));
}

TEST_F(RunVerb, ACountComesFromTheFilesUnlessGivenAndAFaultIsBadInput) {
  manifest(R"({"op": "segment_reduce", "width": 1, "segments": "sorted_ids"})");
  save("x.npy", DType::f32, {2, 1}, {3, 4});
  save("ids.npy", DType::i32, {2}, {0, 2});
  const std::string line = "run m.json --in x=x.npy segment_ids=ids.npy --out y=y.npy";
  succeed(line);
  EXPECT_THAT(load("y.npy", DType::f32, {3, 1}), ElementsAre(3, 0, 4));
  succeed(line + " --size segments=4");
  EXPECT_THAT(load("y.npy", DType::f32, {4, 1}), ElementsAre(3, 0, 4, 0));

  expect_failure(2, line + " --size segments=2", {"ids.npy", "position 1"});
  save("ids.npy", DType::i64, {2}, {0, 0x1p32});
  expect_failure(2, line, {"ids.npy: segment_ids", "does not fit i32"});
  EXPECT_THAT(load("y.npy", DType::f32, {4, 1}), ElementsAre(3, 0, 4, 0));
}

TEST_F(RunVerb, APointCloudGivesExactlyItsOutputSites) {
  manifest(R"({"op": "sparse_pool", "channels": 1, "grid": [8], "kernel": 2, "stride": 2})");
  save("x.npy", DType::f32, {4, 1}, {-6, -3, -4, -1});
  save("sites.npy", DType::i64, {4, 2}, {0, 6, 0, 0, 0, 3, 0, 1});
  const std::string line =
      "run m.json --in x=x.npy coordinates=sites.npy --out y=y.npy out_coordinates=out.npy";
  succeed(line);
  EXPECT_THAT(load("out.npy", DType::i32, {3, 2}), ElementsAre(0, 0, 0, 1, 0, 3));
  EXPECT_THAT(load("y.npy", DType::f32, {3, 1}), ElementsAre(-1, -4, -6));
  save("sites.npy", DType::i64, {4, 2}, {0, 6, 0, 0, 0, 8, 0, 1});
  expect_failure(2, line, {"sites.npy", "position 2"});
}

TEST_F(RunVerb, BadInputExitsWith2AndWritesNothingEvenWithNoGpu) {
  manifest(pool_ + "}");
  save_ramp();
  folder_.write("cut.npy", read_file(folder_ / "x.npy").substr(0, 150));
  save("doubles.npy", DType::f64, {1, 2, 2, 4}, std::vector<double>(16));
  save("nhwc.npy", DType::f32, {1, 2, 4, 2}, std::vector<double>(16));
  folder_.write("y.npy", "an earlier result");
  const std::set<std::string> before = files();

  const auto refuse = [&](const std::string& arguments, const std::vector<std::string>& words) {
    expect_failure(2, "run m.json --out y=y.npy " + arguments, words, no_gpu);
  };
  refuse("--in x=cut.npy", {"cut.npy", "cut short"});
  refuse("--in x=absent.npy", {"absent.npy"});
  refuse("--in x=m.json", {"m.json: it is no .npy file"});
  refuse("--in x=/dev/zero", {"/dev/zero: it is no .npy file"});
  refuse("--in x=doubles.npy", {"doubles.npy: x has float64", "float32"});
  refuse("--in x=nhwc.npy", {"nhwc.npy: x has shape [1, 2, 4, 2]", "[1, 2, 2, 4]", "logical"});
  refuse("", {"x is missing"});
  refuse("--in x.npy", {"NAME=FILE"});
  refuse("--in x=x.npy x=x.npy", {"x twice"});
  refuse("--in input=x.npy", {"input", "reads x"});
  refuse("--in x=x.npy --out argmax=a.npy", {"argmax", "writes y"});
  refuse("--in x=x.npy --size rows=3", {"rows", "batch"});
  refuse("--in x=x.npy --size batch=x", {"batch", "whole number"});
  refuse("--in x=x.npy --name other", {"other", "max_pool.1"});
  refuse("--in x=x.npy --kernel 3", {"--kernel", "m.json"});
  manifest(pool_ + R"(, "name": "p", "sweep": {"dtype": ["f32", "f16"]}})");
  refuse("--in x=x.npy --name p", {"p/f32 and p/f16"});
  EXPECT_EQ(files(), before);
  EXPECT_EQ(read_file(folder_ / "y.npy"), "an earlier result");
}

TEST_F(RunVerb, NoOutputAppearsUnlessAllDo) {
  manifest(pool_ + R"(, "argmax": "plane"})");
  save_ramp();
  const std::string line = "run m.json --in x=x.npy --out argmax=a.npy ";
  expect_failure(2, line + "y=./a.npy", {"twice"});
  expect_failure(2, line + "y=./m.json", {"which this run reads"});
  expect_failure(1, line + "y=y.npy", {"GPU", "still work"}, no_gpu);
  expect_failure(1, line + "y=y.npy", {"NVRTC", "still run"}, no_compiler);
  expect_failure(1, line + "y=absent/y.npy", {"absent/y.npy"});
  EXPECT_THAT(files(), ElementsAre("m.json", "x.npy"));
}

TEST_F(RunVerb, AWarmCacheNeedsNoCompiler) {
  manifest(pool_ + R"(, "dtype": "uint8"})");
  save_ramp(DType::u8);
  succeed("warm m.json");
  const Json result = json("run m.json --in x=x.npy --out y=y.npy", no_compiler);
  EXPECT_EQ(result.at("outputs").dump(),
            R"([{"name":"y","path":"y.npy","dtype":"uint8","shape":[1,2,1,2]}])");
  EXPECT_THAT(load("y.npy", DType::u8, {1, 2, 1, 2}), ElementsAre(5, 7, 13, 15));
}

}  // namespace
}  // namespace shapejit::test
