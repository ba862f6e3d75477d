#include "support/log.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/base_sink.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <mutex>

namespace shapejit {
namespace {

// The two enums list these levels in the same order.
constexpr int level_offset = spdlog::level::debug - static_cast<int>(LogLevel::debug);
static_assert(spdlog::level::err == static_cast<int>(LogLevel::error) + level_offset);

class CallbackSink final : public spdlog::sinks::base_sink<std::mutex> {
 public:
  explicit CallbackSink(LogSink callback) : callback_(std::move(callback)) {}

 private:
  void sink_it_(const spdlog::details::log_msg& message) override {
    callback_(static_cast<LogLevel>(message.level - level_offset),
              {message.payload.data(), message.payload.size()});
  }
  void flush_() override {}

  LogSink callback_;
};

spdlog::sink_ptr make_sink(LogSink sink) {
  if (sink) return std::make_shared<CallbackSink>(std::move(sink));
  auto console = std::make_shared<spdlog::sinks::stderr_sink_mt>();
  console->set_pattern("%n: %l: %v");
  return console;
}

}  // namespace

Log::Log(LogLevel level, LogSink sink)
    : level_(level),
      logger_(std::make_shared<spdlog::logger>("shapejit", make_sink(std::move(sink)))) {
  logger_->set_level(spdlog::level::trace);
}

void Log::write(LogLevel level, fmt::string_view message, fmt::format_args args) const {
  if (!enabled(level)) return;
  const std::string text = fmt::vformat(message, args);
  logger_->log(static_cast<spdlog::level::level_enum>(static_cast<int>(level) + level_offset),
               spdlog::string_view_t(text));
}

}  // namespace shapejit
