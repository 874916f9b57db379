// The cases of the plain transforms: `cases=f32-16-64x64,…` gives each one's precision, frames and shape.
#pragma once

#include <algorithm>

#include "common.hpp"

namespace bench {

struct Transform {
    std::string name;
    bool is_double;
    int frames;
    std::vector<int> shape;
    size_t frame = 1;

    explicit Transform(std::string text) : name(text), is_double(text.starts_with("f64")) {
        std::replace_if(text.begin(), text.end(), [](char c) { return c == '-' || c == 'x'; }, ' ');
        std::istringstream numbers(text.substr(3));
        numbers >> frames;
        for (int side; numbers >> side; frame *= side) shape.push_back(side);
    }

    // The real and the imaginary parts of all frames.
    size_t numbers() const { return 2 * frames * frame; }

    template <class Real> void fill(Real *values) const {
        for (size_t index = 0; index < numbers(); index++) values[index] = uniform(index) - 0.5f;
    }
};

inline std::vector<Transform> transforms(const Arguments &arguments) {
    std::vector<Transform> all;
    std::istringstream cases(arguments.text("cases"));
    for (std::string name; std::getline(cases, name, ',');) all.emplace_back(name);
    return all;
}

} // namespace bench
