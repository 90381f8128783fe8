#pragma once

#include <string>
#include <vector>

namespace ferrule::backend {

/// One relocatable ELF object that holds all of `objects`, and in which their hidden symbols are local. If
/// there are several, they have 64 bits and no section groups. LLD's `-r` would need files, and would leave
/// those symbols global.
std::string merge_objects(std::vector<std::string> objects);

}  // namespace ferrule::backend
