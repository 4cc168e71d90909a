/* Takes a picture to boxes or classes, or tests the board. Run it in this folder.
 *
 *     demo PICTURE.ppm [DRAWN.ppm]
 *     demo --self-test [TIMING.csv]
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "design.h"
#include "driver.h"

#define SELF_TEST_FRAMES 5

typedef struct {
    int width, height;
    uint8_t *rgb;
} picture;

static void fail(const char *place, const char *cause) {
    fprintf(stderr, "%s: %s\n", place, cause);
    exit(1);
}

static void check(dse_status status) {
    if (status) fail("dse", dse_error());
}

static FILE *opened(const char *path, const char *mode) {
    FILE *file = fopen(path, mode);
    if (!file) perror(path), exit(1);
    return file;
}

static void closed(FILE *file, const char *path) {
    if (ferror(file) | fclose(file)) perror(path), exit(1);
}

static void *read_bytes(FILE *file, const char *path, size_t bytes) {
    void *data = malloc(bytes);
    if (!data || fread(data, 1, bytes, file) != bytes) fail(path, "it is cut short, or too large.");
    closed(file, path);
    return data;
}

static dse_network *open_network(void) {
    dse_network *network;
    FILE *file = opened(DSE_MODEL_PATH, "rb");
    fseek(file, 0, SEEK_END);
    const size_t bytes = ftell(file);
    rewind(file);
    void *model = read_bytes(file, DSE_MODEL_PATH, bytes);
    check(dse_open(&network, dse_board_open(), model, bytes));
    free(model);
    return network;
}

/* Returns the next number of a PPM header, in which a comment runs to its line's end, or 0. */
static int header_number(FILE *file) {
    char mark[2];
    int number = 0;
    while (fscanf(file, " %1[#]", mark) == 1 && fscanf(file, "%*[^\n]") == 0) continue;
    return fscanf(file, "%5d", &number) == 1 ? number : 0;
}

static picture read_picture(const char *path) {
    FILE *file = opened(path, "rb");
    const int is_ppm = fgetc(file) == 'P' && fgetc(file) == '6';
    const int width = header_number(file), height = header_number(file), white = header_number(file);
    if (!is_ppm || width < 1 || height < 1 || white != 255 || (double)width * height > 1 << 27)
        fail(path, "not a binary PPM of 8 bits and at most 2^27 pixels. Convert it, or use demo.py.");
    fgetc(file);
    return (picture){width, height, read_bytes(file, path, (size_t)3 * width * height)};
}

static void draw(picture canvas, const dse_prediction *found) {
    static const uint8_t colors[][3] = { {255, 64, 64}, {0, 224, 64}, {64, 128, 255}, {255, 208, 0}, {224, 64, 255} };
    const int left = found->box[0], top = found->box[1], right = found->box[2], bottom = found->box[3];
    for (int y = top; y < bottom; y++)
        for (int x = left; x < right; x++)
            if (x < left + 2 || y < top + 2 || x >= right - 2 || y >= bottom - 2)
                memcpy(&canvas.rgb[3 * ((size_t)y * canvas.width + x)], colors[found->class_index % 5], 3);
}

static void look(const char *path, const char *drawn_path) {
    static dse_prediction found[DSE_MAX_PREDICTIONS];
    size_t count;
    const picture given = read_picture(path);
    dse_network *network = open_network();
    check(dse_set_picture(network, given.rgb, given.width, given.height));
    check(dse_run(network));
    check(dse_predict(network, DSE_MIN_SCORE, DSE_MAX_OVERLAP, found, &count));
    for (const dse_prediction *each = found; each < found + count; each++) {
        printf("class %d: %.4f", (int)each->class_index, each->score);
        if (each->has_box) printf(" at %.1f %.1f %.1f %.1f", each->box[0], each->box[1], each->box[2], each->box[3]);
        putchar('\n');
        draw(given, each);
    }
    if (!count) puts("Nothing was found.");
    if (drawn_path) {
        FILE *file = opened(drawn_path, "wbx");
        fprintf(file, "P6\n%d %d\n255\n", given.width, given.height);
        fwrite(given.rgb, 3, (size_t)given.width * given.height, file);
        closed(file, drawn_path);
    }
    free(given.rgb);
    dse_close(network);
}

static void self_test(const char *table_path) {
    const char *row;
    dse_network *network = open_network();
    check(dse_self_test(network, SELF_TEST_FRAMES, &row));
    printf("PASS: every output matches\n%s%s", DSE_TIMING_HEADER, row);
    if (table_path) {
        FILE *file = opened(table_path, "a");
        fseek(file, 0, SEEK_END);
        fprintf(file, "%s%s", ftell(file) ? "" : DSE_TIMING_HEADER, row);
        closed(file, table_path);
    }
    dse_close(network);
}

int main(int count, char **arguments) {
    if (count < 2 || count > 3) fail("usage", "demo PICTURE.ppm [DRAWN.ppm], or demo --self-test [TIMING.csv]");
    if (strcmp(arguments[1], "--self-test")) look(arguments[1], arguments[2]);
    else self_test(arguments[2]);
    return 0;
}
