# Writes OUTPUT, a source file that holds the text of every .cuh file under ROOT.
file(GLOB_RECURSE paths RELATIVE ${ROOT} ${ROOT}/*.cuh)
list(SORT paths)
set(rows "")
foreach(path IN LISTS paths)
  file(READ ${ROOT}/${path} text)
  string(APPEND rows "    {\"${path}\", R\"shapejit_embed(${text})shapejit_embed\"sv},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"jit/embedded.hpp\"

namespace shapejit::jit {

std::span<const EmbeddedFile> embedded_files() {
  using namespace std::string_view_literals;
  static constexpr EmbeddedFile files[] = {
${rows}  };
  return files;
}

}  // namespace shapejit::jit
")
