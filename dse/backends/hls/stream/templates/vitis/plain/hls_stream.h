// Stands in for the vendor's header, so that the C simulation needs only a C++ compiler.
#ifndef DSE_PLAIN_HLS_STREAM_H
#define DSE_PLAIN_HLS_STREAM_H

#include <cassert>
#include <queue>

namespace hls {
template <typename Word>
class stream {
    std::queue<Word> words;

  public:
    explicit stream(const char*) {}
    ~stream() { assert(words.empty()); }
    void write(const Word& word) { words.push(word); }
    Word read() {
        assert(!words.empty());
        const Word word = words.front();
        words.pop();
        return word;
    }
};
}  // namespace hls

#endif
