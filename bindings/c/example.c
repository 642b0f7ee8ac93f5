/* Prints the entities of each argument: its number, their bytes, their type and their text. */
#include <stdio.h>
#include <string.h>

#include "spanwise.h"

int main(int argc, char **argv) {
    spanwise_tagger *tagger;
    spanwise_status status = spanwise_open(NULL, NULL, &tagger);
    for (int text = 1; text < argc && status == SPANWISE_OK; text++) {
        spanwise_entity *entities;
        size_t count;
        status = spanwise_tag(tagger, argv[text], strlen(argv[text]), &entities, &count);
        for (size_t i = 0; i < count; i++) {
            spanwise_entity found = entities[i];
            printf("%d\t%zu\t%zu\t%s\t%.*s\n", text, found.start, found.end, found.label,
                   (int)(found.end - found.start), argv[text] + found.start);
        }
        spanwise_free_entities(entities, count);
    }
    if (status != SPANWISE_OK) fprintf(stderr, "error: %s\n", spanwise_last_error());
    spanwise_close(tagger);
    return status != SPANWISE_OK;
}
