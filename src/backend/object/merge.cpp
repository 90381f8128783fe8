#include "backend/object/merge.hpp"

#include <elf.h>

#include <cstring>
#include <map>

#include "support/error.hpp"
#include "support/utility.hpp"

namespace ferrule::backend {
namespace {

template <class Item>
std::vector<Item> items_in(std::string_view bytes) {
  std::vector<Item> items(bytes.size() / sizeof(Item));
  std::copy_n(bytes.data(), items.size() * sizeof(Item), reinterpret_cast<char*>(items.data()));
  return items;
}

template <class Item>
std::string bytes_of(const std::vector<Item>& items) {
  return {reinterpret_cast<const char*>(items.data()), items.size() * sizeof(Item)};
}

struct Input {
  explicit Input(std::string_view object)
      : bytes(object),
        header(items_in<Elf64_Ehdr>(bytes.substr(0, sizeof header)).at(0)),
        sections(items_in<Elf64_Shdr>(bytes.substr(header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr)))) {
    FERRULE_CHECK(header.e_ident[EI_CLASS] == ELFCLASS64 && header.e_type == ET_REL);
  }

  std::string_view contents(const Elf64_Shdr& section) const {
    return bytes.substr(section.sh_offset, section.sh_size);
  }
  std::string text(size_t table, size_t offset) const {
    return contents(sections.at(table)).substr(offset).data();
  }

  std::string_view bytes;
  Elf64_Ehdr header;
  std::vector<Elf64_Shdr> sections;
};

class Merger {
 public:
  void add(const Input& input) {
    if (header_.e_type == ET_NONE) header_ = input.header;
    const std::vector<Place> places =
        map_each(input.sections, [&](const Elf64_Shdr& each) { return add_section(input, each); });
    for (const Elf64_Shdr& section : input.sections) {
      if (section.sh_type == SHT_SYMTAB) add_references(input, places, add_symbols(input, section, places));
    }
  }

  std::string finish() {
    const std::vector<uint32_t> positions = add_symbol_table();
    const size_t symbol_table = sections_.size() - 1;
    for (uint32_t i = 0; i < symbol_table; ++i) {
      std::vector<Elf64_Rela> relocations = std::move(sections_[i].relocations);
      if (relocations.empty()) continue;
      for (Elf64_Rela& each : relocations)
        each.r_info = ELF64_R_INFO(positions[ELF64_R_SYM(each.r_info)], ELF64_R_TYPE(each.r_info));
      sections_.push_back({".rela" + sections_[i].name,
                           {.sh_type = SHT_RELA,
                            .sh_flags = SHF_INFO_LINK,
                            .sh_link = static_cast<uint32_t>(symbol_table),
                            .sh_info = i,
                            .sh_addralign = 8,
                            .sh_entsize = sizeof(Elf64_Rela)},
                           bytes_of(relocations)});
    }
    sections_[symbol_table].header.sh_link = header_.e_shstrndx = sections_.size();
    sections_.push_back({".strtab", {.sh_type = SHT_STRTAB, .sh_addralign = 1}});
    for (Section& section : sections_) section.header.sh_name = add_name(section.name);
    sections_.back().bytes = names_;
    return lay_out();
  }

 private:
  struct Section {
    std::string name;
    Elf64_Shdr header;
    std::string bytes;
    std::vector<Elf64_Rela> relocations;  ///< Their symbols are positions in `symbols_`.
    uint32_t symbol = 0;
  };
  /// Where an input's section went.
  struct Place {
    uint16_t section = SHN_UNDEF;
    int64_t offset = 0;
  };
  /// What an input's symbol became. That of a section is now the start of a longer one.
  struct Reference {
    uint32_t symbol = 0;
    int64_t addend = 0;
  };

  uint32_t add_name(const std::string& name) {
    if (name.empty()) return 0;
    names_ += name + '\0';
    return names_.size() - name.size() - 1;
  }

  uint32_t add_symbol(const std::string& name, Elf64_Sym symbol) {
    symbol.st_name = add_name(name);
    symbols_.push_back(symbol);
    return symbols_.size() - 1;
  }

  Place add_section(const Input& input, const Elf64_Shdr& header) {
    const uint32_t type = header.sh_type;
    if (type == SHT_NULL || type == SHT_SYMTAB || type == SHT_STRTAB || type == SHT_RELA) return {};
    FERRULE_CHECK(header.sh_link == 0 && header.sh_info == 0);
    const std::string name = input.text(input.header.e_shstrndx, header.sh_name);
    const auto [known, is_new] =
        section_numbers_.try_emplace({name, type, header.sh_flags, header.sh_entsize}, sections_.size());
    if (is_new) {
      const Elf64_Sym symbol{.st_info = ELF64_ST_INFO(STB_LOCAL, STT_SECTION), .st_shndx = known->second};
      sections_.push_back({.name = name, .header = header, .symbol = add_symbol("", symbol)});
    }
    Section& merged = sections_[known->second];
    merged.header.sh_addralign = std::max(merged.header.sh_addralign, header.sh_addralign);
    const int64_t offset = round_up(std::ssize(merged.bytes), std::max<int64_t>(header.sh_addralign, 1));
    // Zeros would end the unwinding tables.
    FERRULE_CHECK(name != ".eh_frame" || offset == std::ssize(merged.bytes));
    merged.bytes.resize(offset);
    type == SHT_NOBITS ? merged.bytes.append(header.sh_size, '\0')
                       : merged.bytes.append(input.contents(header));
    return {known->second, offset};
  }

  std::vector<Reference> add_symbols(const Input& input, const Elf64_Shdr& table,
                                     const std::vector<Place>& places) {
    return map_each(items_in<Elf64_Sym>(input.contents(table)), [&](Elf64_Sym symbol) -> Reference {
      const bool is_local = ELF64_ST_BIND(symbol.st_info) == STB_LOCAL;
      if (ELF64_ST_TYPE(symbol.st_info) == STT_FILE || (is_local && symbol.st_shndx == SHN_UNDEF)) return {};
      const Place place = places.at(symbol.st_shndx);
      if (ELF64_ST_TYPE(symbol.st_info) == STT_SECTION)
        return {sections_[place.section].symbol, place.offset};
      symbol.st_shndx = place.section;
      symbol.st_value += place.offset;
      const std::string name = input.text(table.sh_link, symbol.st_name);
      return {is_local ? add_symbol(name, symbol) : add_global(name, symbol)};
    });
  }

  uint32_t add_global(const std::string& name, Elf64_Sym symbol) {
    const auto [known, is_new] = global_numbers_.try_emplace(name);
    if (is_new) return known->second = add_symbol(name, symbol);
    if (symbol.st_shndx == SHN_UNDEF) return known->second;
    Elf64_Sym& earlier = symbols_[known->second];
    if (earlier.st_shndx != SHN_UNDEF) FERRULE_BUG("two objects define {}", name);
    symbol.st_name = earlier.st_name;
    earlier = symbol;
    return known->second;
  }

  void add_references(const Input& input, const std::vector<Place>& places,
                      const std::vector<Reference>& references) {
    for (const Elf64_Shdr& section : input.sections) {
      if (section.sh_type != SHT_RELA) continue;
      const Place place = places.at(section.sh_info);
      for (const Elf64_Rela& each : items_in<Elf64_Rela>(input.contents(section))) {
        const auto [symbol, addend] = references.at(ELF64_R_SYM(each.r_info));
        sections_[place.section].relocations.push_back({each.r_offset + place.offset,
                                                        ELF64_R_INFO(symbol, ELF64_R_TYPE(each.r_info)),
                                                        each.r_addend + addend});
      }
    }
  }

  /// Local symbols must come first. Returns where each went.
  std::vector<uint32_t> add_symbol_table() {
    for (Elf64_Sym& symbol : symbols_) {
      if (ELF64_ST_VISIBILITY(symbol.st_other) != STV_HIDDEN) continue;
      if (symbol.st_shndx == SHN_UNDEF) FERRULE_BUG("no object defines {}", &names_[symbol.st_name]);
      symbol.st_info = ELF64_ST_INFO(STB_LOCAL, ELF64_ST_TYPE(symbol.st_info));
      symbol.st_other = STV_DEFAULT;
    }
    std::vector<uint32_t> positions(symbols_.size());
    std::vector<Elf64_Sym> table;
    uint32_t first_global = 0;
    for (const bool are_local : {true, false}) {
      first_global = table.size();
      for (size_t i = 0; i < symbols_.size(); ++i) {
        if ((ELF64_ST_BIND(symbols_[i].st_info) == STB_LOCAL) != are_local) continue;
        positions[i] = table.size();
        table.push_back(symbols_[i]);
      }
    }
    sections_.push_back(
        {".symtab",
         {.sh_type = SHT_SYMTAB, .sh_info = first_global, .sh_addralign = 8, .sh_entsize = sizeof(Elf64_Sym)},
         bytes_of(table)});
    return positions;
  }

  std::string lay_out() {
    std::string file(sizeof header_, '\0');
    const auto align = [&](uint64_t step) {
      return file.resize(round_up(std::ssize(file), std::max<int64_t>(step, 1))), file.size();
    };
    std::vector<Elf64_Shdr> headers(1);
    for (size_t i = 1; i < sections_.size(); ++i) {
      Elf64_Shdr& header = headers.emplace_back(sections_[i].header);
      header.sh_offset = align(header.sh_addralign);
      header.sh_size = sections_[i].bytes.size();
      if (header.sh_type != SHT_NOBITS) file += sections_[i].bytes;
    }
    header_.e_shoff = align(8);
    header_.e_shnum = headers.size();
    std::memcpy(file.data(), &header_, sizeof header_);
    return file + bytes_of(headers);
  }

  Elf64_Ehdr header_{};
  // The first of each is null.
  std::vector<Section> sections_ = std::vector<Section>(1);
  std::vector<Elf64_Sym> symbols_ = std::vector<Elf64_Sym>(1);
  std::string names_ = std::string(1, '\0');
  std::map<std::tuple<std::string, uint32_t, uint64_t, uint64_t>, uint16_t> section_numbers_;
  std::map<std::string, uint32_t> global_numbers_;
};

}  // namespace

std::string merge_objects(std::vector<std::string> objects) {
  if (objects.size() == 1) return std::move(objects[0]);
  Merger merger;
  for (const std::string& object : objects) merger.add(Input(object));
  return merger.finish();
}

}  // namespace ferrule::backend
