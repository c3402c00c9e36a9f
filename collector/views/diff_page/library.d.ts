/** third_party/d3-flame-graph/bundle.min.js defines this. */
declare const flameGraphLibrary: { flamegraph: () => any; select: (element: Element) => any };
