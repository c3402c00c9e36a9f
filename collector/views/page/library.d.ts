/** The part of third_party/uplot/bundle.min.js that charts.js uses. */
declare class uPlot {
  constructor(options: object, data: (number | null)[][], parent: Element);
  cursor: { idx: number | null };
  select: { left: number; width: number };
  posToVal: (position: number, scale: string) => number;
  valToPos(value: number, scale: string): number;
  setCursor(position: { left: number; top: number }): void;
  destroy(): void;
}
