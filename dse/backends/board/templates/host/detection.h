// The decoding that ends a detector.
#ifndef DSE_DETECTION_H
#define DSE_DETECTION_H

#include "reductions.h"

namespace detect {

// Squashes each anchor's x, y, objectness and classes; the width and height stay logarithms.
// Each of the four box values takes `box_step` channels.
inline void yolo(const Arrays &in, Array &out, double anchors, double, double scale, int box_step = 1) {
    const int values = out.shape.channels / int(anchors);
    out.fill([&](int c, int y, int x) {
        const double raw = in[0].at(c, y, x);
        const int place = c % values;
        if (place % box_step || place >= 4 * box_step) return unary::sigmoid(raw);
        return place < 2 * box_step ? unary::sigmoid(raw) * scale - (scale - 1) / 2 : raw;
    });
}

// Darknet's new_coords: the convolution has squashed every value already.
inline void scaled_yolo(const Arrays &in, Array &out, double anchors, double, double scale) {
    const int values = out.shape.channels / int(anchors);
    out.fill([&](int c, int y, int x) {
        return c % values < 2 ? in[0].at(c, y, x) * scale - (scale - 1) / 2 : in[0].at(c, y, x);
    });
}

// Each box value is followed by its uncertainty.
inline void gaussian_yolo(const Arrays &in, Array &out, double anchors, double classes, double scale) {
    yolo(in, out, anchors, classes, scale, 2);
}

// YOLOv1's outputs are already its predictions.
inline void detection(const Arrays &in, Array &out) { out.values = in[0].values; }

// Hands on what the model's last nodes pick their boxes from. The picking is left to the caller.
inline void select(const Arrays &in, Array &out) { detection(in, out); }

// Joins an SSD head's boxes and its squashed scores.
inline void ssd(const Arrays &in, Array &out, double, double, double) {
    const auto end = std::copy(in[0].values.begin(), in[0].values.end(), out.values.begin());
    std::transform(in[1].values.begin(), in[1].values.end(), end, unary::sigmoid);
}

// As `yolo`, with a softmax over the classes.
inline void region(const Arrays &in, Array &out, double anchors, double classes, double scale) {
    yolo(in, out, anchors, classes, scale);
    const Shape view = {int(anchors), out.shape.channels / int(anchors), int(out.shape.pixels())};
    const Array squashed = {view, out.values};
    along_axis(in[0], out, view, [](Line x) {
        const Line shares = normalize::softmax(Line(x.begin() + 5, x.end()));
        std::copy(shares.begin(), shares.end(), x.begin() + 5);
        return x;
    });
    for (size_t at = 0; at < out.values.size(); at++)
        if (at / view.width % view.height < 5) out.values[at] = squashed.values[at];
}

// The intersection over union of two boxes of (top, left, bottom, right).
inline double overlap(const double *a, const double *b) {
    const auto shared = [&](int axis) {
        return unary::relu(std::min(a[axis + 2], b[axis + 2]) - std::max(a[axis], b[axis]));
    };
    const double common = shared(0) * shared(1);
    return common <= 0 ? 0 : common / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - common);
}

// From offsets, scores and anchors to rows of (top, left, bottom, right, class, score).
// With a limit for each class, the classes are suppressed apart.
inline void nms(const Arrays &in, Array &out, double least_score, double most_overlap, double classes,
                double y_scale, double x_scale, double height_scale, double width_scale,
                double per_class = 0) {
    const size_t count = in[2].values.size() / 4;
    std::vector<Line> rows;
    for (size_t box = 0; box < count; box++) {
        const double *offsets = &in[0].values[box * (in[0].values.size() / count)];
        const double *anchor = &in[2].values[4 * box];
        const auto end = in[1].values.begin() + (box + 1) * (in[1].values.size() / count);
        const Line scores(end - int(classes), end);
        const double y = offsets[0] / y_scale * anchor[2] + anchor[0];
        const double x = offsets[1] / x_scale * anchor[3] + anchor[1];
        const double down = std::exp(offsets[2] / height_scale) * anchor[2] / 2;
        const double across = std::exp(offsets[3] / width_scale) * anchor[3] / 2;
        const int best = int(reduce::argmax(scores)[0]);
        for (int label = 0; label < int(classes); label++)
            if ((per_class || label == best) && scores[label] >= least_score)
                rows.push_back({y - down, x - across, y + down, x + across, double(label), scores[label]});
    }
    std::stable_sort(rows.begin(), rows.end(), [&](const Line &a, const Line &b) {
        return a[5] != b[5] ? a[5] > b[5] : per_class && a[4] < b[4];
    });
    size_t kept = 0;
    for (const Line &row : rows) {
        bool is_new = kept < out.values.size();
        for (size_t at = 0, rivals = 0; is_new && at < kept; at += 6)
            if (!per_class || out.values[at + 4] == row[4])
                is_new = overlap(&out.values[at], row.data()) <= most_overlap && ++rivals != size_t(per_class);
        if (is_new) kept = std::copy(row.begin(), row.end(), out.values.begin() + kept) - out.values.begin();
    }
}

}  // namespace detect

#endif
