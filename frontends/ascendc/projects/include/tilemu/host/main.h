// Every host source gets this header first. Its main calls one of the project's functions for each request.
#pragma once

// Projects count on the vendor's headers to bring these.
#include <algorithm>
#include <array>
#include <cinttypes>
#include <climits>
#include <cmath>
#include <cstring>
#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <numeric>
#include <set>
#include <sstream>

#include <signal.h>
#include <sys/time.h>

#include "tiling/tiling_api.h"
#include "tilemu/host/definition.h"
#include "tilemu/host/keys.h"
#include "tilemu/host/utilities.h"

namespace tilemu {

// The words that requests.py packs.
class Request {
public:
    Request() : words_(Ask("next_request()")) {
        Call(Writes::Nothing, "request()");
        Exchange(words_.data(), words_.size() * sizeof(int64_t));
    }

    template <class T = int64_t>
    T Next() {
        return (T)words_[at_++];
    }

    const void* Bytes() {
        const int64_t words = Next();
        return at_ += words, words ? &words_[at_ - words] : nullptr;
    }

    void Fill(gert::Tensors& tensors) {
        tensors.anchors.resize(Next());
        for (gert::AnchorInstanceInfo& anchor : tensors.anchors) {
            anchor = {tensors.all.size(), Next<size_t>()};
            for (size_t index = 0; index < anchor.count; ++index) {
                gert::Tensor tensor{{Next<ge::Format>()}, {}, Next<ge::DataType>(), Bytes()};
                for (int64_t axes = Next(); axes > 0; --axes) {
                    tensor.dims.shape.AppendDim(Next());
                }
                tensors.all.push_back(tensor);
            }
        }
    }

    void Fill(gert::ComputeNodeInfo& node) {
        node.name = static_cast<const char*>(Bytes());
        Fill(node.inputs);
        Fill(node.outputs);
        for (int64_t count = Next(); count > 0; --count) {
            node.attributes.values.push_back(Bytes());
        }
    }

private:
    std::vector<int64_t> words_;
    size_t at_ = 0;
};

template <class Context>
void Infer(Request& request) {
    Context context;
    request.Fill(context);
    for (gert::Tensor& output : context.outputs.all) {
        output.dims.shape.isSet = false;
    }
    const ge::graphStatus status = request.Next<Step<Context>>()(&context);
    std::string outputs;
    for (const gert::Tensor& output : context.outputs.all) {
        const gert::Shape& shape = output.dims.shape;
        outputs += "(" + Text(output.dtype) + "," + (shape.isSet ? Ops::Base::ToString(shape) : "None") + "),";
    }
    Tell("reply", status, "[" + outputs + "]");
}

inline void Tile(Request& request) {
    gert::TilingContext context;
    request.Fill(context);
    const auto tile = request.Next<Step<gert::TilingContext>>();
    ge::graphStatus status = ge::GRAPH_SUCCESS;
    if (const auto parse = request.Next<Step<gert::TilingParseContext>>()) {
        context.compileInfo = request.Next<void* (*)()>()();
        status = parse(&context);
    }
    status = status ? status : tile(&context);
    const std::string data(context.data.bytes, std::min(context.data.size, sizeof context.data.bytes));
    Tell("reply", status, context.blocks, context.key, context.workspaces[0], context.dataType, data);
}

}  // namespace tilemu

__attribute__((weak)) int main() {
    void (*const steps[])(tilemu::Request&) = {tilemu::Infer<gert::InferShapeContext>,
                                               tilemu::Infer<gert::InferDataTypeContext>, tilemu::Tile};
    signal(SIGPROF, [](int) { tilemu::Fail("endless loop", "2 seconds"); });
    for (const itimerval patience{{}, {2, 0}};;) {  // in CPU time, so a busy machine raises no alarm
        tilemu::Request request;
        setitimer(ITIMER_PROF, &patience, nullptr);
        steps[request.Next()](request);
    }
}
