// What the C++ peers share: arguments, sampling, test data and the report.
#pragma once

#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <iostream>
#include <map>
#include <sstream>
#include <string>
#include <vector>

namespace bench {

inline void require(bool holds, const std::string &complaint) {
    if (!holds) {
        std::cerr << complaint << std::endl;
        std::_Exit(1);
    }
}

// Seconds on a steady clock.
inline double now() {
    return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// The `key=value` words of the command line.
class Arguments {
    std::map<std::string, std::string> values;

  public:
    Arguments(int count, char **words) {
        for (const std::string &word : std::vector<std::string>(words + 1, words + count)) {
            size_t equals = word.find('=');
            require(equals != std::string::npos, "expected key=value, found " + word);
            values[word.substr(0, equals)] = word.substr(equals + 1);
        }
    }

    const std::string &text(const std::string &key) const {
        require(values.count(key), "missing argument " + key);
        return values.at(key);
    }
    size_t number(const std::string &key) const { return std::stoull(text(key)); }
    int threads() const { return int(number("threads")); }

    // Warms up once, then collects the seconds that `work` returns until the sampling time is spent.
    template <class Work> std::vector<double> sample_seconds(Work work) const {
        const size_t fewest = values.count("samples") ? number("samples") : 3, most = 1000;
        work();
        std::vector<double> samples;
        double end = now() + std::stod(text("seconds"));
        while (samples.size() < fewest || (now() < end && samples.size() < most)) samples.push_back(work());
        return samples;
    }

    // The same, timing all of `work`.
    template <class Work> std::vector<double> sample(Work work) const {
        return sample_seconds([&] {
            double start = now();
            work();
            return now() - start;
        });
    }
};

// One value of the sequence in [0, 1) that all programs use.
inline float uniform(size_t index) {
    uint32_t bits = uint32_t(index + 1);
    for (int round = 0; round < 3; round++) {
        bits *= 0x9E3779B1u;
        bits ^= bits >> 15;
    }
    return float(bits >> 8) / float(1 << 24);
}

// Check values from all over an array, at the same places in every language.
template <class Number> std::vector<double> probe(const Number *values, size_t count) {
    std::vector<double> picked;
    for (uint64_t index = 1; index <= 64; index++) picked.push_back(values[index * 2654435761u % count]);
    return picked;
}

// The line that the harness reads.
class Report {
    std::string fields;

    Report &add(const std::string &name, const std::string &json) {
        fields += (fields.empty() ? "\"" : ", \"") + name + "\": " + json;
        return *this;
    }

  public:
    Report &metric(const std::string &name, const std::vector<double> &samples) {
        std::ostringstream list;
        list.precision(17);
        for (size_t index = 0; index < samples.size(); index++) list << (index ? ", " : "") << samples[index];
        return add(name, "[" + list.str() + "]");
    }
    Report &check(const std::vector<double> &values) { return metric("check", values); }
    Report &verified() { return add("verified", "true"); }
    void print() const { std::cout << "{" << fields << "}" << std::endl; }
};

} // namespace bench
