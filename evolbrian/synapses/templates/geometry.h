// Where a spike lands. Every size is a compile-time constant, so no division costs much.
#ifndef EVOLBRIAN_GEOMETRY_H
#define EVOLBRIAN_GEOMETRY_H

#ifdef __CUDACC__
#define EVOLBRIAN_FUNCTION __host__ __device__ inline
#else
#define EVOLBRIAN_FUNCTION inline
#endif

namespace evolbrian {

template <int In, int Out, int Taps, int Stride, int Padding, int Dilation> struct Axis {
    static const int in = In, out = Out, taps = Taps;
    static const bool is_contiguous = Stride == 1 && Dilation == 1;

    // The input position that a tap of the window at `position` sees; it may lie in the padding.
    static EVOLBRIAN_FUNCTION int source(int position, int tap) {
        return position * Stride + tap * Dilation - Padding;
    }

    // Calls visit(position, tap) for each window that sees the input position `place`.
    template <typename Visit> static inline void each_window(unsigned place, Visit visit) {
        const unsigned padded = place + Padding;
        if (Dilation == 1 && Taps <= Stride) {  // windows do not overlap
            if (padded % Stride < Taps && padded / Stride < Out) visit(padded / Stride, padded % Stride);
            return;
        }
        const int reach = int(padded) - (Taps - 1) * Dilation;
        const unsigned first = reach > 0 ? (reach + Stride - 1) / Stride : 0;
        const unsigned last = padded / Stride < Out ? padded / Stride : Out - 1;
        for (unsigned position = first; position <= last; position++) {
            const unsigned offset = padded - position * Stride;
            if (offset % Dilation == 0) visit(position, offset / Dilation);
        }
    }
};

template <typename RowAxis, typename ColumnAxis, int Channels, int Filters, int Groups, bool ChannelsLast>
struct Geometry {
    typedef RowAxis Rows;
    typedef ColumnAxis Columns;
    static const int channels = Channels, filters = Filters, groups = Groups;
    static const bool channels_last = ChannelsLast;
    static const int places = Rows::in * Columns::in, inputs = places * Channels;
    static const int outputs = Rows::out * Columns::out * Filters;

    // The input neuron under a tap of the window at an output position, or -1 in the padding.
    static EVOLBRIAN_FUNCTION int seen(int position, int tap, int channel) {
        const int row = Rows::source(position / Columns::out, tap / Columns::taps);
        const int column = Columns::source(position % Columns::out, tap % Columns::taps);
        if (row < 0 || row >= Rows::in || column < 0 || column >= Columns::in) return -1;
        const int place = row * Columns::in + column;
        return ChannelsLast ? place * Channels + channel : channel * places + place;
    }

    struct Spike {
        unsigned trial, channel, row, column;
        explicit Spike(unsigned index) {
            const unsigned neuron = index % inputs;
            const unsigned place = ChannelsLast ? neuron / Channels : neuron % places;
            trial = index / inputs;
            channel = ChannelsLast ? neuron % Channels : neuron / places;
            row = place / Columns::in;
            column = place % Columns::in;
        }
    };
};

}
#endif
