#include "collector/views/page_template.h"

#include <string.h>

#include "collector/util/embed.h"

EMBED(page_css, "collector/views/page/page.css");
EMBED(address_js, "collector/views/page/address.js");
EMBED(elements_js, "collector/views/page/elements.js");
EMBED(search_terms_js, "collector/views/page/search_terms.js");
EMBED(flame_graph_js, "collector/views/page/flame_graph.js");

const char *put_until_marker(FILE *out, const char *template)
{
    static const char marker[] = "/*INSERT*/";
    const char *end = strstr(template, marker);

    fwrite(template, 1, (size_t)(end - template), out);
    return end + sizeof marker - 1;
}

void put_page_style(FILE *out)
{
    fputs(page_css, out);
}

void put_page_basics(FILE *out)
{
    fputs(address_js, out);
    fputs(elements_js, out);
    fputs(search_terms_js, out);
    fputs(flame_graph_js, out);
}
