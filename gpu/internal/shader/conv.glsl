// What the two convolution shaders share. A convolution and each of its gradients is the same sum, with
// other strides and steps:
//
//     result[group, row, image, y, x] = bias[group, row] + the sum over channel, ty and tx of
//         filters[group, row, channel, ty, tx] * source[group, image, channel, at(y, ty), at(x, tx)]
//     at(position, tap) = origin + position * positionStep + tap * tapStep
//
// The source is 0 outside its extents. So the sum is a product of matrices, in which (image, y, x) is a
// column and (channel, ty, tx) the depth. A workgroup takes one tile of it, over one part of the depth.
#include "memory.glsl"

layout(constant_id = 0) const uint THREADS = 256;
layout(constant_id = 1) const uint TYPE = FLOAT32;
layout(constant_id = 2) const uint TILE_ROWS = 64;
layout(constant_id = 3) const uint TILE_COLUMNS = 64;

PARAMS {
    In filters, source, bias; // the last is optional
    Out result; // with several parts, a dense float32 result for each
    uint filterStrides[5], sourceStrides[5], resultStrides[5], biasStride, partStride;
    uint rows, images, channels, extents[2];
    int positionSteps[2], tapSteps[2];
    uint rowTiles, columnTiles, parts, partDepth, firstTile;
    bool filtersAlongDepth, sourceAlongDepth; // which way their neighbours in memory lie
    // The positions along an axis fall into phases, which differ in their taps. Each phase along y, and
    // then each along x, has five numbers: its positions, its taps, its origin, and its offsets in the
    // filters and the result.
    uint phaseCounts[2];
    int phases[];
};
#include "main.glsl"

// These are the same throughout a workgroup. Pairs are for y and x, and coordinates wrap around, so
// those before an image compare as large.
uvec2 positions, taps, origin;
uint firstRow, firstColumn, columns, firstDepth, endDepth;
uint filtersAt, sourceAt, resultAt, biasAt, part;

uint take(inout uint number, uint base) {
    uint digit = number % base;
    number /= base;
    return digit;
}

// start finds the work of a workgroup, and reports whether there is any.
bool start(uint tile) {
    tile += p.firstTile;
    firstRow = take(tile, p.rowTiles) * TILE_ROWS;
    firstColumn = take(tile, p.columnTiles) * TILE_COLUMNS;
    uint x = 5 * (p.phaseCounts[0] + take(tile, p.phaseCounts[1])), y = 5 * take(tile, p.phaseCounts[0]);
    part = take(tile, p.parts);
    positions = uvec2(p.phases[y], p.phases[x]);
    taps = uvec2(p.phases[y + 1], p.phases[x + 1]);
    origin = uvec2(p.phases[y + 2], p.phases[x + 2]);
    filtersAt = tile * p.filterStrides[0] + p.phases[y + 3] + p.phases[x + 3];
    sourceAt = tile * p.sourceStrides[0];
    resultAt = tile * p.resultStrides[0] + p.phases[y + 4] + p.phases[x + 4] + part * p.partStride;
    biasAt = tile * p.rows;
    columns = p.images * positions.x * positions.y;
    firstDepth = part * p.partDepth;
    endDepth = min(firstDepth + p.partDepth, p.channels * taps.x * taps.y);
    return firstColumn < columns;
}

uvec3 digitsOf(uint number, uvec2 bases) {
    uint last = take(number, bases.y), middle = take(number, bases.x);
    return uvec3(number, middle, last);
}

// A Term is the share of a column or a depth in the place of an element of the source. With it goes a
// column's offset in the result, or a depth's in the filters.
struct Term { uvec2 pixel; uint source, other; };

Term termOf(uvec2 pixel, uint plane, uint other) {
    return Term(pixel, plane + pixel.x * p.sourceStrides[3] + pixel.y * p.sourceStrides[4], other);
}

// columnTerm repeats the last column past the end.
Term columnTerm(uint column) {
    uvec3 d = digitsOf(min(column, columns - 1), positions);
    return termOf(origin + d.yz * uvec2(p.positionSteps[0], p.positionSteps[1]), sourceAt + d.x * p.sourceStrides[1],
        resultAt + d.x * p.resultStrides[2] + d.y * p.resultStrides[3] + d.z * p.resultStrides[4]);
}

Term depthTerm(uvec3 d) {
    return termOf(d.yz * uvec2(p.tapSteps[0], p.tapSteps[1]), d.x * p.sourceStrides[2],
        d.x * p.filterStrides[2] + d.y * p.filterStrides[3] + d.z * p.filterStrides[4]);
}

float loadFilter(uint row, Term depth) { return load(p.filters, filtersAt + min(row, p.rows - 1) * p.filterStrides[1] + depth.other, TYPE); }

float loadSource(Term column, Term depth) {
    if (any(greaterThanEqual(column.pixel + depth.pixel, uvec2(p.extents[0], p.extents[1])))) return 0;
    return load(p.source, column.source + depth.source, TYPE);
}

float biasOf(uint row) { return isGiven(p.bias) && part == 0 && row < p.rows ? load(p.bias, (biasAt + row) * p.biasStride, TYPE) : 0.0; }

void finish(uint row, Term column, float sum) {
    uint at = column.other + row * p.resultStrides[1];
    if (TYPE == FLOAT32 || p.parts > 1) store(p.result, at, FLOAT32, sum);
    else store(p.result, at, TYPE, sum);
}
