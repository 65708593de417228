/*
 * Puts the code that the operator seldom runs at the end of the image's binary. The kernel maps 64 kB or more around each
 * function that is called, so among the rest it would be resident too. A pattern that no longer matches costs only memory.
 *
 * In a symbol, each part of a Rust path follows its length, so csikeeper::why is 9csikeeper3why.
 */
SECTIONS {
  .text.seldom : {
    /* The other commands */
    *(.text.*9csikeeper6doctor* .text.*9csikeeper6import* .text.*9csikeeper7install* .text.*9csikeeper4plan*)
    *(.text.*9csikeeper5probe* .text.*9csikeeper6status* .text.*9csikeeper8takeover* .text.*9csikeeper3why*)
    *(.text.*csikeeper_*7inspect* .text.*csikeeper_core6import* .text.*13clap_complete* .text.*schemars*)
    /* What only some drivers need */
    *(.text.*csikeeper_*5chart* .text.*csikeeper_runtime4helm* .text.*csikeeper_core6render8snapshot*)
    *(.text.*13csikeeper_pki* .text.*x509_parser* .text.*5rcgen* .text.*14csikeeper_pmem*)
    *(.text.*k8s_openapi*..api..core..*Deserialize*)
    /* Credential plugins, and the reports of errors and panics */
    *(.text.*regex_automata* .text.*regex_syntax* .text.*aho_corasick* .text.*jsonpath_rust* .text.*4pest*)
    *(.text.*annotate_snippets* .text.*5gimli* .text.*9addr2line*)
  }
} INSERT AFTER .text;
