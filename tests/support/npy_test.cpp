#include "support/npy.hpp"

#include "helpers/files.hpp"

namespace ferrule {
namespace {

using testing::error_of;
using ::testing::HasSubstr;
using namespace std::string_literals;

std::string npy(const std::string& header, const std::string& data) {
  return "\x93NUMPY\1\0"s + static_cast<char>(header.size()) + '\0' + header + data;
}

TEST(Npy, ReadsBigEndianColumnMajor) {
  const std::string bytes =
      npy("{'descr': '>i2', 'fortran_order': True, 'shape': (2, 3), }", "\0\1\0\4\0\2\0\5\0\3\1\0"s);
  EXPECT_EQ(decode_npy(bytes), Tensor::from_integers(ElementType::I16, {2, 3}, {1, 2, 3, 4, 5, 256}));
}

TEST(Npy, RefusesObjectsAndShortData) {
  const auto refusal = [](const std::string& type, const std::string& shape) {
    return error_of([&] {
      decode_npy(npy("{'descr': '" + type + "', 'fortran_order': False, 'shape': " + shape + "}", "1234"));
    });
  };
  EXPECT_THAT(refusal("|O", "()"), HasSubstr("pickled"));
  EXPECT_THAT(refusal("<U1", "()"), HasSubstr("'U1' is not supported"));
  EXPECT_THAT(refusal("<f4", "(1000000000000,)"), HasSubstr("truncated"));
  EXPECT_THAT(refusal("<f4", "(-1,)"), HasSubstr("negative"));
}

TEST(Npz, KeepsEveryTypeInOrder) {
  const TemporaryFolder folder;
  std::vector<NamedTensor> arrays{{"z", Tensor(ElementType::F32, {0, 2})},
                                  {"a", Tensor(ElementType::F64, {})}};
  for (int type = FERRULE_BOOL; type <= FERRULE_C128; ++type) {
    arrays.push_back({"same", Tensor::from_doubles(static_cast<ElementType>(type), {3}, {0, 1, 100})});
  }
  write_npz(folder / "a.npz", arrays);
  const std::vector<NamedTensor> read = read_npz(folder / "a.npz");
  ASSERT_EQ(read.size(), arrays.size());
  for (int i = 0; i < read.size(); ++i) EXPECT_EQ(read[i].value, arrays[i].value);
  EXPECT_EQ(read[3].name, "same_2");
  write_npz(folder / "a.npz", {});
  EXPECT_TRUE(read_npz(folder / "a.npz").empty());
}

TEST(Npz, RefusesEveryTruncation) {
  const TemporaryFolder folder;
  write_npz(folder / "a.npz", {{"x", Tensor(ElementType::F32, {4})}});
  const std::string whole = testing::read_file(folder / "a.npz");
  for (size_t length = 0; length < whole.size(); ++length) {
    write_file(folder / "cut.npz", whole.substr(0, length));
    EXPECT_THAT(error_of([&] { read_npz(folder / "cut.npz"); }), HasSubstr("cut.npz")) << length;
  }
}

}  // namespace
}  // namespace ferrule
