#include "output.hpp"
#include "verb.hpp"

#include <shapejit/error.hpp>

#include <new>

int main(int count, char** words) {
  using namespace shapejit::tools;
  try {
    const std::vector<Verb> verbs = {warm_verb(),  precompile_verb(), run_verb(),
                                     bench_verb(), tune_verb(),       explain_verb(),
                                     cache_verb(), doctor_verb(),     schema_verb()};
    return dispatch(verbs, {words + 1, words + count});
  } catch (const shapejit::Error& error) {
    return report(error);
  } catch (const std::bad_alloc&) {
    print_error("out of host memory");
  } catch (const std::exception& error) {
    print_error(error.what());
  }
  return exit_failure;
}
