// A fused multiply-add would round differently from the Rust body.
#pragma OPENCL FP_CONTRACT OFF

kernel void polynomial(SLICE(const float, input), SLICE(float, output)) {
    size_t i = get_global_id(0);
    if (i < output_len) {
        float shifted = AT(input, i) + 2.0f;
        AT(output, i) = shifted * shifted + 1.0f;
    }
}
