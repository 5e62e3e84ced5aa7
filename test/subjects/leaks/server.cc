// server LEAKED-MIB-A-SECOND
//
// Two threads serve requests that allocate 100 MiB a second, and a third frees their replies. A
// tenth of those bytes are in blocks of the size of a Session, which live for a few hundred ms.
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <memory>
#include <mutex>
#include <random>
#include <string>
#include <thread>
#include <vector>

namespace shop {

struct Object {
    virtual ~Object() = default;
    char payload[3992];
};

struct Session : Object {};
struct Reply : Object {};

static std::mutex outbox_lock;
static std::deque<std::unique_ptr<Reply>> outbox;
static Session *volatile last_session;

static __attribute__((noinline)) void open_session()
{
    last_session = new Session(); // line: leak
}

static __attribute__((noinline)) void send_reply()
{
    auto reply = std::make_unique<Reply>();
    const std::lock_guard<std::mutex> guard(outbox_lock);

    outbox.push_back(std::move(reply));
}

// Allocates about 36,000 bytes, in 32 blocks.
static __attribute__((noinline)) size_t parse_request(std::minstd_rand &random)
{
    std::vector<std::string> fields;

    fields.reserve(30);
    for (int i = 0; i < 30; i++)
        fields.emplace_back(32 + random() % 500, 'f');
    return fields.size() + std::string(16000 + random() % 22000, 'b').size();
}

static void serve(double leak_share, unsigned seed)
{
    std::minstd_rand random(seed);
    auto due = std::chrono::steady_clock::now();

    for (double owed = 0;; std::this_thread::sleep_until(due)) {
        due += std::chrono::microseconds(763);
        if (parse_request(random) > 0)
            send_reply();
        for (owed += leak_share; owed >= 1; owed--)
            open_session();
    }
}

} // namespace shop

int main(int argc, char **argv)
{
    const double share = argc > 1 ? atof(argv[1]) / 10 : 0;
    const auto end = std::chrono::steady_clock::now() + std::chrono::minutes(10);

    std::thread(shop::serve, share, 1).detach();
    std::thread(shop::serve, share, 2).detach();
    puts("ready");
    fflush(stdout);
    for (std::minstd_rand random; std::chrono::steady_clock::now() < end;) {
        std::this_thread::sleep_for(std::chrono::milliseconds(20));

        const std::lock_guard<std::mutex> guard(shop::outbox_lock);

        for (const size_t kept = 400 + random() % 200; shop::outbox.size() > kept;)
            shop::outbox.pop_front();
    }
    _Exit(0);
}
