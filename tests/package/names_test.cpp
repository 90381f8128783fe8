#include "support/names.hpp"

#include <gtest/gtest.h>

#include <iterator>
#include <sstream>

#include "helpers/files.hpp"
#include "package/source_text.hpp"
#include "support/error.hpp"

namespace ferrule::package {
namespace {

TEST(Printable, SpellsOutWhatCouldSteerATerminal) {
  EXPECT_EQ(printable("温度 é\n\U0001F600"), "温度 é\n\U0001F600");
  EXPECT_EQ(printable(std::string("\x1b[0\0", 4)), R"(\x1b[0\x00)");
  EXPECT_EQ(printable(std::string{'\xe2', '\x80', '\xae'} + "\u009b"), R"(\xe2\x80\xae\xc2\x9b)");
  EXPECT_EQ(printable("\xff\xc0\x80\xed\xa0\x80\xe6\xb8"), R"(\xff\xc0\x80\xed\xa0\x80\xe6\xb8)");
}

/// Every identifier in the standard headers, their macros too, is tried as a package's name.
TEST(PackageNames, GiveNamespacesThatCompile) {
  const TemporaryFolder folder;
  const auto compile = [&](const std::string& source, std::string_view flags) {
    write_file(folder / "in.cpp", source);
    const std::string command =
        fmt::format("cd '{}' && c++ -std=gnu++17 {} in.cpp > out 2>&1", folder.path().string(), flags);
    const int status = std::system(command.c_str());  // NOLINT(cert-env33-c)
    std::string printed = testing::read_file(folder / "out");
    EXPECT_EQ(status, 0) << printed.substr(0, 5000);
    return printed;
  };
  std::string includes = "#include <complex>\n#include <iterator>\n#include <string>\n#include <vector>\n";
  for (const bool has_residents : {false, true}) {
    if (has_residents) includes += "#include <array>\n#include <cstring>\n#include <memory>\n";
    std::string text = compile(includes, "-E -P -dD");
    std::ranges::replace_if(text, [](unsigned char c) { return std::isalnum(c) == 0 && c != '_'; }, ' ');
    std::istringstream words(text);
    std::string source = includes;
    for (const std::string& word : std::set<std::string>(std::istream_iterator<std::string>(words), {}))
      source += fmt::format("namespace {} {{}}\n", cpp_namespace(to_package_name(word), has_residents));
    EXPECT_GT(source.size(), 50000);
    compile(source, "-fsyntax-only -w");
  }
  EXPECT_EQ(cpp_namespace("strlen", false), "strlen");
  EXPECT_EQ(cpp_namespace("strlen", true), "strlen_model");
}

}  // namespace
}  // namespace ferrule::package
